"""What `import caffe` finds in a spawned child, which inherits `sys.path` but no import hooks."""

from caffelite.alias import install_as_caffe

if __name__ == "caffe":
    install_as_caffe()  # It replaces this module in sys.modules, and the import yields that.

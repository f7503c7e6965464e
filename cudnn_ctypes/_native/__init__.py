"""The C interfaces: their declarations, finding the libraries, calling and owning."""

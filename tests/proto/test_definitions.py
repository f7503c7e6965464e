import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from caffelite.errors import DefinitionError, FileError, LimitError, UsageError
from caffelite.net_spec import NetSpec, layers
from caffelite.proto import caffe_pb2, definitions, text
from caffelite.proto.caffe_pb2 import LayerParameter, NetParameter
from caffelite.proto.definitions import load_layer, load_net, load_solver

TEXT = '# réseau\nlayer {\n  name: "a"\n  type: "Input"\n  top: "a"\n}\n'
NET = NetParameter(layer=[{"name": "a", "type": "Input", "top": ["a"]}])


def test_every_form_of_source_gives_the_same_net(tmp_path):
    path, spec = tmp_path / "run{1}: déjà.prototxt", NetSpec()
    path.write_text(TEXT, encoding="utf-8")
    spec.a = layers.Input()
    one_line = 'layer { name: "a" type: "Input" top: "a" }'
    for source in (
        path,
        str(path),
        TEXT,
        one_line,
        TEXT.encode(),
        NET,
        NET.SerializeToString(),
        spec,
    ):
        loaded = load_net(source)
        assert loaded.param == NET
        assert loaded.param is not NET
        assert loaded.file == (str(path) if source in (path, str(path)) else None)


def test_a_message_from_a_fork_is_read_by_field_name():
    schema = FileDescriptorProto.FromString(caffe_pb2.DESCRIPTOR.serialized_pb)
    (layer,) = (each for each in schema.message_type if each.name == "LayerParameter")
    fields = {field.name: field for field in layer.field}
    fields["interp_param"].number, fields["input_param"].number = 143, 999  # As in PSPNet.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    foreign = message_factory.GetMessageClass(pool.FindMessageTypeByName("caffe.NetParameter"))
    content = {"layer": [{"interp_param": {"zoom_factor": 8}}]}
    assert load_net(foreign(**content)).param == NetParameter(**content)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode("latin-1"),
        TEXT.replace("  ", "\u00a0\t").encode(),
    ],
    ids=["Windows", "old Mac", "Latin-1 comment", "no-break spaces"],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "net").write_bytes(content)
    loaded = load_net(tmp_path / "net")
    assert (loaded.param, loaded.line_of(0)) == (NET, 2)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("power_param < scale: - 5, shift: 1.5F; >", {"power_param": {"scale": -5, "shift": 1.5}}),
        ("tile_param: { tiles: 010 axis: -#\n0x1F }", {"tile_param": {"tiles": 8, "axis": -31}}),
        (r"""name: 'a#{' "\?\x41\303\251" """, {"name": "a#{?Aé"}),
        ('top: ["a" "b", "c"] bottom: []', {"top": ["ab", "c"]}),
        ("phase: 01 propagate_down: [0x1, f]", {"phase": 1, "propagate_down": [True, False]}),
        ("param [{ lr_mult: 2 }, {}]", {"param": [{"lr_mult": 2}, {}]}),
    ],
)
def test_spellings_that_caffe_accepts(source, expected):
    assert (
        load_layer(source) == load_layer(f"# c\nlayer {{ {source} }}") == LayerParameter(**expected)
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("name: \u201ctiny\u201d", "typographic"),
        ('name: "tiny', "does not end"),
        ('name: "C:\\data"', r"\\d is no escape"),
        ('name: "caf\udce9"', "not UTF-8"),
        ("name\u200b: 1", "zero width space"),
        ("// note", "Comments begin with #"),
        ("layer { botom: 'x' }", 'no field "botom". Did you mean "bottom"'),
        ("layer { num_output: 2 }", "belongs inside .*convolution_param"),
        ("layer { pooling_param { pool: AVG } }", "Did you mean AVE"),
        ("layer { type: RELU }", "text in quotes"),
        ('layers { type: "ReLU" }', "belongs in layer"),
        ("layer { tile_param { tiles: 1.5 } }", "1.5"),
        ("layer { tile_param: 2 }", "takes a block"),
        ("layer { layer { }", "begins on line 4 lacks a }"),
        ("layer { name: 'a'", "never closed"),
        ("}", "closes nothing"),
        ("name: 'a' name: 'b'", "multiple"),
    ],
)
def test_a_syntax_error_gives_file_line_and_cause(in_tmp_path, source, cause):
    content = "layer { odd_param {\n a: 1\n} }\n" + source
    (in_tmp_path / "net.prototxt").write_bytes(content.encode("utf-8", "surrogateescape"))
    with pytest.raises(DefinitionError, match=rf"^net\.prototxt: line 4: .*{cause}"):
        load_net("net.prototxt")


def test_an_unknown_block_is_kept_as_text_wherever_the_layer_is():
    inside = 'turns: 2 # }\n  inner < s: "}é\\"" >'
    layer = f'layer {{\n wobble_param: {{ {inside} }}\n top: "t" }}\n'
    net, solver = load_net(layer * 2), load_solver(f"net_param {{ {layer} }}")[0]
    problem = 'line 2: LayerParameter has no field "wobble_param". Did you mean "tile_param"?'
    expected = LayerParameter(
        top=["t"], unknown_block=[{"name": "wobble_param", "text": inside, "problem": problem}]
    )
    assert net.param.layer[0] == solver.net_param.layer[0] == expected
    assert net.line_of(1) == 5


@pytest.mark.parametrize(
    ("load", "content", "appears"),
    [
        (load_net, NET.SerializeToString(), "a caffemodel"),
        (load_net, b'net: "x"\nbase_lr: 1', "a solver definition"),
        (load_solver, TEXT.encode(), "a net definition"),
        (load_net, b"<html><body>404</body></html>", "a web page"),
        (load_net, b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (load_net, TEXT.encode("utf-16"), "UTF-16"),
        (load_solver, b"\n", "is empty"),
    ],
)
def test_the_wrong_file(in_tmp_path, load, content, appears):
    (in_tmp_path / "given").write_bytes(content)
    with pytest.raises(FileError, match=f"^given: .*{appears}"):
        load("given")


def test_sources_that_are_no_net():
    with pytest.raises(FileError, match="no such file"):
        load_net("run{1}/deploy.prototxt")
    with pytest.raises(UsageError, match="not SolverParameter"):
        load_net(caffe_pb2.SolverParameter())
    with pytest.raises(FileError, match="fields that a fork"):
        load_net(b"\xa2\x06\x03\xd2\x0c\x00")  # SSD's permute_param, number 202.
    with pytest.raises(DefinitionError, match="has 2"):
        load_layer(TEXT * 2)
    with pytest.raises(DefinitionError, match=r"clip_param\.max must be set"):
        load_net('layer { type: "Clip" clip_param { min: 0 } }')


def test_limits(monkeypatch, tmp_path):
    with pytest.raises(LimitError, match="nest more than 32"):
        load_net("layer { x_param {" + "a {" * 100_000)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(LimitError, match="67,108,864 bytes"):
        load_net(tmp_path / "huge")
    for module in (text, definitions):
        monkeypatch.setattr(module, "MAX_LAYERS", 2)
    assert len(load_net(TEXT * 2).param.layer) == 2
    for source in (TEXT * 3, NetParameter(layer=[{}] * 3)):
        with pytest.raises(LimitError, match="layers"):
            load_net(source)

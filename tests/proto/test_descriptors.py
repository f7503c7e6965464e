from caffelite.proto import caffe_pb2


def test_descriptors_have_the_names_that_protoc_gives_them():
    assert caffe_pb2._LAYERPARAMETER.fields_by_name["bottom"].number == 3
    assert caffe_pb2._V1LAYERPARAMETER_LAYERTYPE.values_by_number[4].name == "CONVOLUTION"
    assert caffe_pb2._PHASE.values_by_name["TEST"].number == 1

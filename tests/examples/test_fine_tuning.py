import caffelite
from tests.examples.printed import number_after


def test_fine_tuning_helps_and_surgery_keeps_the_answers(run_example, shared_output):
    output = run_example(
        "fine_tuning", "--output", shared_output, "--pretraining=100", "--iterations=20"
    )

    assert number_after("fine-tuned:", output) > number_after("from random weights:", output)
    assert number_after("before surgery:", output) < 1e-4  # Sums in another order, in float32.
    scanner = caffelite.Net(
        shared_output / "scanner.prototxt", shared_output / "scanner.caffemodel"
    )
    scanner.blobs["data"].reshape(1, 1, 36, 48)
    assert scanner.forward()["prob"].shape == (1, 5, 3, 6)

from tests.examples.printed import number_after


def test_the_checker_tells_right_from_wrong_and_the_net_fits(run_example):
    output = run_example("python_layer", "--iterations=300")

    assert output.startswith("Snake passes the check.\nFaultySnake fails the check")
    assert "bottom[0] index" in output
    assert number_after(" to ", output.splitlines()[-2]) < number_after("falls from", output) / 100

import numpy as np

from solid_pg.engine.db.numerals import number_lists


def test_many_numbers_are_written_as_precisely_as_a_few():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(50, 40)) * 10.0 ** rng.integers(-36, 37, (50, 40))
    matrix[0, :6] = 0, 1, -10, 0.99999996, 9.9999994, 1e-300
    read = np.array([text[1:-1].split(",") for text in number_lists(matrix)], float)
    np.testing.assert_allclose(read, matrix, rtol=5.1e-7, atol=1e-45)
    assert {text[0] + text[-1] for text in number_lists(matrix, "{}")} == {"{}"}

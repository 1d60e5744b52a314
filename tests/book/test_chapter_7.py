def test_an_intermediate_n_is_best(figure):
    errors = figure("figure_7_2", RUNS=20, N_STEPS=(1, 4, 64), POINTS=8).errors
    assert min(errors[4]) < 0.29
    assert min(errors[4]) + 0.05 < min(errors[1]) < min(errors[64])

def test_planning_saves_episodes(figure):
    lengths = figure("figure_8_2").lengths
    none, five, fifty = ((each.mean(axis=0) < 25).argmax() + 1 for each in lengths.values())
    assert fifty <= 3 < five <= 7
    assert 18 < none < 32


def test_dyna_q_plus_finds_the_way_round_sooner(figure):
    made = figure("figure_8_4", RUNS=20)
    plus, plain = (each[:, -1].mean() - each[:, 50].mean() for each in made.rewards.values())
    assert plus > 1.5 * plain > 0
    assert made.found["Dyna-Q+"] == 1


def test_only_dyna_q_plus_finds_the_shortcut(figure):
    assert figure("figure_8_5", RUNS=10).found == {"Dyna-Q+": 1, "Dyna-Q": 0}


def test_sweeping_needs_several_times_fewer_updates(figure):
    updates = figure("example_8_4", SIZES=3, RUNS=9, MOST_EPISODES=30).updates
    assert list(updates) == [47, 94, 188]
    for dyna, sweeping, queue_alone in updates.values():
        assert 3 < dyna / sweeping < 12
        assert queue_alone < sweeping / 2

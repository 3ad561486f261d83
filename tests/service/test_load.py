from tests.service.load import load


def test_two_thousand_mixed_requests_get_the_librarys_answers_in_level_memory(tmp_path):
    results = load(tmp_path)
    assert sum(map(len, results.times.values())) == 2000
    assert results.wrong == []
    assert results.memory_mb[-1] < 1.1 * results.memory_mb[0]

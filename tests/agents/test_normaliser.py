import pytest
import torch

from commzoo.agents.normaliser import LIMIT, Normaliser, Whitener


def observed(normaliser, rows):
    for part in rows.tensor_split(3):
        normaliser.observe(part)
    return normaliser


def test_the_normaliser_holds_the_moments_of_all_that_it_saw():
    rows, normaliser = 3 + 2 * torch.randn(100, 4, generator=torch.Generator().manual_seed(0)), Normaliser(4)
    for part in rows.split([1, 9, 90]):
        normaliser.observe(part)
    torch.testing.assert_close(
        (normaliser.mean, normaliser.variance),
        (rows.mean(0), rows.var(0, correction=0)),
        check_dtype=False,
        atol=1e-5,
        rtol=0,
    )


@pytest.mark.parametrize(("block", "width"), [(8, 5), (3, 3)])
def test_whitened_columns_are_uncorrelated_within_each_block(block, width):
    generator = torch.Generator().manual_seed(0)
    rows = 7 + torch.randn(200, 5, generator=generator) @ torch.randn(5, 5, generator=generator)
    whitener = Whitener(5, floor=1e-9, block=block)
    for part in rows.split([1, 9, 190]):
        whitener.observe(part)
    for part in whitener.project(rows, torch.eye(5)).split(width, dim=1):
        torch.testing.assert_close(part.T @ part / 200, torch.eye(part.shape[1]), atol=1e-3, rtol=0)


def test_whitening_stays_finite_on_huge_columns_that_repeat_each_other():
    rows, whitener = (
        1e6 * torch.randn(50, 1, generator=torch.Generator().manual_seed(0)).repeat(1, 4),
        Whitener(4),
    )
    whitener.observe(rows)
    assert whitener.project(rows, torch.eye(4)).abs().max() < 100


@pytest.mark.parametrize(("unit", "offset"), [(1e-20, 0), (1e20, 0), (1e-3, 5e6), (255, -7)])
def test_units_and_offsets_leave_no_trace(unit, offset):
    rows = torch.randn(300, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    rows[:, 1] = rows[:, 1] > 2
    changed = torch.cat([unit * rows[:, :2] + offset, rows[:, 2:]], dim=1)
    plain, odd = (observed(Whitener(4, unlike=2), each) for each in (rows, changed))
    torch.testing.assert_close(odd(changed), plain(rows))
    torch.testing.assert_close(odd.project(changed, torch.eye(4)), plain.project(rows, torch.eye(4)))


def test_rare_values_stay_apart_and_within_the_limit():
    rows = torch.zeros(100_000, 1)
    rows[[17, 51_234], 0] = torch.tensor([3.0, 6.0])
    standardised = observed(Normaliser(1), rows)(torch.tensor([[3.0], [6], [1e9]]))
    assert standardised[:, 0].tolist() == pytest.approx([LIMIT / 2, LIMIT, LIMIT], abs=0.01)


def test_a_column_that_never_changed_gives_zero_whatever_it_holds_later():
    normaliser = observed(Normaliser(2), torch.tensor([[0.1, 1], [0.1, 3]]).repeat(9, 1))
    assert normaliser(torch.tensor([255.0, 3])).tolist() == pytest.approx([0, 1])


def test_a_floor_hides_rounding_and_keeps_small_errors_small():
    rows = torch.tensor([[1e-5, 0.02, 3], [-1e-5, -0.02, -3]]).repeat(9, 1)
    normaliser = observed(Normaliser(3, floor=0.2), rows)
    assert normaliser(torch.tensor([0.5, 0.02, 3])).tolist() == pytest.approx([0, 0.1, 1])


@pytest.mark.parametrize("kind", [Normaliser, Whitener])
def test_no_rows_change_nothing(kind):
    rows, normaliser = torch.tensor([[1.0], [5]]), kind(1)
    normaliser.observe(rows[:0])
    assert torch.equal(normaliser(rows), rows)
    normaliser.observe(rows)
    normaliser.observe(rows[:0])
    assert normaliser(rows).tolist() == [[-1], [1]]


def test_a_whitener_of_version_1_gives_what_it_gave():
    generator = torch.Generator().manual_seed(0)
    mean, variance = torch.rand(2, 3, generator=generator)
    whitening, rows = torch.randn(1, 3, 3, generator=generator), 100 * torch.randn(5, 3, generator=generator)
    stored = {"seen": torch.tensor(9.0), "mean": mean, "variance": variance, "whitening": whitening}
    whitener = Whitener(3)
    whitener.load_state_dict(stored | {"covariance": torch.eye(3)[None]})
    torch.testing.assert_close(whitener(rows), (rows - mean) / (variance + 0.003).sqrt())
    torch.testing.assert_close(
        whitener.project(rows, torch.eye(3)), (rows - mean) @ whitening[0].T, atol=1e-3, rtol=0
    )

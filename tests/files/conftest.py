import pytest


@pytest.fixture(autouse=True, scope="module")
def few_draws_of_estimated_transitions():
    """These tests are of what is read, and look at no draw."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"TAIL_VALUES": 0, "MOST_DRAWS": 30, "REFITS": 2}.items():
            patch.setattr(f"irlx.mdp.estimate.{name}", value)
        yield

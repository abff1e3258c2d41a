import pytest

from physiostat import InputError, fluids


def test_the_published_sample_size():
    found = fluids.sample_size()
    assert (round(found.responders, 2), round(found.total, 1), found.enrol) == (16.62, 33.2, 34)


def test_unequal_groups_and_dropout():
    found = fluids.sample_size(responder_share=0.2, dropout_share=0.1)
    # power.roc.test(auc=0.8, power=0.9, kappa=4)
    assert (found.responders, found.non_responders) == pytest.approx((10.89814883, 43.5925953))
    assert found.enrol == 62


def test_chance_cannot_be_told_from_chance():
    with pytest.raises(InputError, match="auc is 0.5"):
        fluids.sample_size(auc=0.5)

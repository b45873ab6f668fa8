"""Replayed sequences that start where an earlier update left them."""

import torch
from torch.testing import assert_close
from toy_dreamer import BATCH, LENGTH, random_sequences, tiny_dreamer

from swm_ray.dreamer.stored_states import StoredStates
from swm_ray.training.objective import Workers

ON = {"model.stored_states": True}


def states_of(model, batch):
    torch.manual_seed(1)
    return model.world_loss(batch, Workers(), BATCH)[1]


def numbered(model, first):
    numbers = first + 100 * torch.arange(BATCH)[:, None] + torch.arange(LENGTH)
    return random_sequences(model)._replace(number=numbers)


def test_a_sequence_goes_on_from_the_state_before_it_unless_an_episode_begins():
    model = tiny_dreamer(ON)
    before = states_of(model, numbered(model, 0))
    later = numbered(model, 3)
    later.first[2, 0] = True
    found = states_of(model, later).recurrent[:, 0]
    expected = model.world.rssm.advance(before.at((slice(None), 2)), later.action[:, 0])
    assert_close(found[:2], expected[:2], atol=2e-3, rtol=0)
    assert_close(found[2], before.recurrent[2, 0])


def test_steps_that_no_update_has_reached_start_as_they_would_without_it():
    model, plain = tiny_dreamer(ON), tiny_dreamer()
    model.stored.recurrent.fill_(torch.nan)
    batch = numbered(model, 0)
    assert_close(states_of(model, batch), states_of(plain, batch))
    model.world_loss(numbered(model, 50), Workers(), BATCH)[0].value.backward()
    assert all(w.grad.isfinite().all() for w in model.world.rssm.parameters())
    assert model.state_dict().keys() == plain.state_dict().keys()


def test_a_step_never_reads_the_state_of_another_that_took_its_slot():
    stored, features = StoredStates(1, 1, 2, slots=4), torch.tensor([[[0.5, 0.0, 1.0]]])
    stored.write(torch.tensor([[0]]), -features)
    stored.write(torch.tensor([[4]]), features)
    state, known = stored.read(torch.tensor([1, 5]))
    assert known.tolist() == [False, True]
    assert_close(state.features[1], features[0, 0])
    (other := StoredStates(1, 1, 2, slots=4)).write(torch.tensor([[1]]), features)
    other.restore(stored.known())
    again, known = other.read(torch.tensor([2, 5]))
    assert known.tolist() == [False, True]
    assert_close(again.features[1], features[0, 0])

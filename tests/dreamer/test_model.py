import pytest
import torch
from torch.testing import assert_close
from toy_dreamer import BATCH, LENGTH, random_sequences, tiny_dreamer

from swm_ray.config.resolve import resolve
from swm_ray.dreamer.distributions import two_hot_loss, two_hot_mean
from swm_ray.dreamer.inputs import AgentSizes, Observations, Sequences
from swm_ray.dreamer.model import Dreamer
from swm_ray.dreamer.optimisers import Optimisers
from swm_ray.dreamer.returns import replayed_returns
from swm_ray.dreamer.rssm import State
from swm_ray.training.objective import Workers
from swm_ray.training.task import to_device

ACTORS = {
    "discrete": ({}, True),
    "dynamics": ({}, False),
    "reinforce": ({"policy.continuous_gradient": "reinforce"}, False),
}


def with_actor(kind, **settings):
    """With reward and critic outputs that are not the zeros they start as."""
    own, discrete = ACTORS[kind]
    model = tiny_dreamer(own | settings, discrete=discrete)
    for head in (model.world.reward, model.behaviour.critic):
        torch.nn.init.normal_(head[-1].weight, std=0.3)
    return model


def test_the_recurrent_cell_matches_its_equations():
    rssm = tiny_dreamer().world.rssm
    state, action = State(*torch.randn(2, 1, 16)), torch.randn(1, 3)
    inputs = rssm.input(torch.cat([state.latent, action], dim=1))
    reset, candidate, update = rssm.gates(torch.cat([state.recurrent, inputs], dim=1)).chunk(3, 1)
    update = torch.sigmoid(update - 1)
    expected = (
        update * torch.tanh(torch.sigmoid(reset) * candidate) + (1 - update) * state.recurrent
    )
    assert_close(rssm.advance(state, action), expected)


def test_an_episodes_first_step_forgets_the_state_and_the_action():
    model = tiny_dreamer()
    batch, rssm, start = random_sequences(model), model.world.rssm, LENGTH // 2
    embeddings = model.world.encoder(batch.observations)
    _, whole = rssm.observe(embeddings, batch.action, batch.first)
    _, alone = rssm.observe(embeddings[:, start:], -batch.action[:, start:], batch.first[:, start:])
    assert_close(whole[0, start], alone[0, 0])
    assert not torch.allclose(whole[1, start], alone[1, 0])


def test_acting_step_by_step_follows_the_states_of_training():
    model = tiny_dreamer({"atc.act_with": "online"})
    batch = random_sequences(model)
    embeddings, generator = model.world.encoder(batch.observations), torch.Generator()
    states, _ = model.world.rssm.observe(
        embeddings, batch.action, batch.first, None, generator.manual_seed(0)
    )
    memory, _ = model.blank_memory(BATCH), generator.manual_seed(0)
    for step in range(LENGTH):
        seen = batch.observations._replace(image=batch.image[:, step])
        memory = memory._replace(action=batch.action[:, step])
        memory = model.act(seen, batch.first[:, step] | (step == 0), memory, generator, False)
        assert_close(memory.recurrent, states.recurrent[:, step])


def test_the_world_model_loss_weights_its_terms_as_published():
    model = tiny_dreamer(vector=5)
    batch = random_sequences(model)
    losses, states = model.world.losses(batch, model.world.encoder(batch.observations))
    error = model.world.decoder.image(states.features) - batch.image / 255
    assert_close(losses["image"], error.square().flatten(2).sum(dim=2))
    predictions = losses["image"] + losses["vector"] + losses["reward"] + losses["continue"]
    assert_close(losses["world_model"], predictions + (0.5 + 0.1) * losses["kl"])
    going_on = model.world.continues(states.features)[..., 0].sigmoid()
    assert_close(losses["continue"], -torch.where(batch.terminal, 1 - going_on, going_on).log())


def test_the_prior_gets_the_dynamics_weight():
    model = tiny_dreamer({"model.free_bits": 0})
    batch = random_sequences(model)
    # The prior also draws each episode's first state, so only part of its gradient is the KL's.
    outputs = []
    model.world.rssm.prior_head.register_forward_hook(lambda *call: outputs.append(call[2]))
    losses, _ = model.world.losses(batch, model.world.encoder(batch.observations))
    total, alone = (
        torch.autograd.grad(losses[name].sum(), outputs[-1], retain_graph=True)[0]
        for name in ("world_model", "kl")
    )
    assert_close(total, 0.5 * alone)


@pytest.mark.parametrize("kind", ACTORS)
def test_the_actor_and_critic_losses_match_their_equations(kind):
    model = with_actor(kind, **{"policy.entropy": 0.1})
    behaviour, world = model.behaviour, model.world
    behaviour.return_scale.range[1] = 50
    starts = State(torch.randn(2, 3, 16), torch.rand(2, 3, 16))
    terminal = torch.tensor([[False, True, False]] * 2)
    batch = random_sequences(model, 2, 3)._replace(terminal=terminal)
    torch.manual_seed(1)
    terms = behaviour.losses(world, starts, batch, Workers(), 2)
    torch.manual_seed(1)
    features, _, actions = behaviour.imagine(world, State(*(s.flatten(0, 1) for s in starts)))

    reward, value = (two_hot_mean(head(features)) for head in (world.reward, behaviour.critic))
    discount = 0.997 * (world.continues(features)[..., 0] > 0)
    returns = {3: value[3]}
    for t in (2, 1, 0):
        returns[t] = reward[t + 1] + discount[t + 1] * (0.05 * value[t + 1] + 0.95 * returns[t + 1])
    low, high = behaviour.return_scale.range
    weight = (~terminal).flatten().float()
    for t in range(3):
        policy = behaviour.policy(features[t])
        gain = (returns[t] - value[t]) / (high - low)
        gain = gain if kind == "dynamics" else gain * policy.log_probability(actions[t])
        assert_close(terms["actor_loss"][t], -weight * (gain + 0.1 * policy.entropy()))
        predicted = behaviour.critic(features[t]).log_softmax(dim=-1)
        targets = (returns[t], two_hot_mean(behaviour.slow_critic(features[t])))
        errors = sum(two_hot_loss(predicted, target) for target in targets)
        assert_close(terms["critic_loss"][t], weight * errors)
        weight = weight * discount[t + 1]
    assert terms["actor_loss"][1].any()


@pytest.mark.parametrize("kind", ACTORS)
def test_each_loss_reaches_its_own_weights_alone(kind):
    model = with_actor(kind, **{"policy.entropy": 0})
    batch = random_sequences(model)
    (_, metrics), states = model.world_loss(batch, Workers(), BATCH)
    terms = metrics | model.behaviour.losses(model.world, states, batch, Workers(), BATCH)
    owners = {"world_model": "world.", "actor": "behaviour.actor.", "critic": "behaviour.critic."}
    for name, prefix in owners.items():
        model.zero_grad()
        terms[f"{name}_loss"].sum().backward()
        reached = {key: w.grad for key, w in model.named_parameters() if w.grad is not None}
        assert reached.keys() == {
            key for key, _ in model.named_parameters() if key.startswith(prefix)
        }
        assert any(gradient.any() for gradient in reached.values())


@pytest.mark.parametrize("kind", ACTORS)
def test_only_dynamics_gradients_keep_the_graph_of_imagination(kind):
    model = with_actor(kind)
    features, _, _ = model.behaviour.imagine(model.world, State(*torch.zeros(2, 1, 16)))
    assert features.requires_grad is (kind == "dynamics")


def test_gradients_through_the_dynamics_find_the_best_action():
    settings = {"policy": {"learning_rate": 1e-3, "horizon": 1}, "atc.enabled": False}
    settings["model"] = {"learning_rate": 5e-3, "bins": 63}
    model = tiny_dreamer(settings, image=None, vector=1, discrete=False)
    optimisers, first = Optimisers(model), torch.tensor([True, False]).expand(64, 2)
    for _ in range(600):
        action = torch.rand(64, 2, 3) * 2 - 1
        reward = -3 * (action[..., 0] + 0.4).square() * ~first
        batch = Sequences(None, (~first).float()[..., None], action, reward, first, ~first)
        optimisers.step(model(batch, Workers(), 64).value, Workers())
    seen = Observations(None, torch.zeros(64, 1))
    chosen = model.act(seen, first[:, 0], model.blank_memory(64), None, sample=False).action
    assert chosen[:, 0].mean().item() == pytest.approx(-0.4, abs=0.2)


@pytest.mark.parametrize(
    ("image", "vector"), [((84, 84, 1), 0), ((96, 128, 3), 2), ((9, 21, 4), 0), (None, 4)]
)
def test_other_observations_train(image, vector):
    model = tiny_dreamer(image=image, vector=vector)
    batch, optimisers, losses = random_sequences(model, 2, 6), Optimisers(model), []
    for _ in range(8):
        loss = model(batch, Workers(), 2)
        optimisers.step(loss.value, Workers())
        losses.append(loss.metrics["world_model_loss"])
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("kind", ACTORS)
def test_the_objective_stays_on_the_device_and_runs_under_bf16(kind):
    model = with_actor(kind)
    batch = random_sequences(model)
    exact = model(batch, Workers(), BATCH).metrics["world_model_loss"]
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = model(batch, Workers(), BATCH)
    loss.value.backward()
    assert_close(loss.metrics["world_model_loss"], exact, rtol=0.1, atol=0)
    model.to("meta")(to_device(batch, torch.device("meta")), Workers(), BATCH).value.backward()
    assert all(weight.grad.is_meta for weight in model.parameters() if weight.requires_grad)


def test_the_paper_preset_has_the_published_sizes_and_updates():
    config = resolve("atari/breakout", settings=[("preset", "paper")])
    train, model = config.train, Dreamer(config.agent, AgentSizes((64, 64, 3), 0, 4, True))
    assert (train.batch, train.length, config.policy.horizon, config.atc.offset) == (16, 64, 15, 4)
    assert (train.steps * config.env.action_repeat, train.ratio) == (400_000, 16 * 64)
    assert (model.world.encoder.width, model.world.rssm.features) == (4096, 512 + 32 * 32)
    assert (model.atc.matrix.weight.shape, model.atc.predictor[0].out_features) == ((256, 256), 512)
    before = model.world.rssm.from_embedding.detach().clone()
    Optimisers(model).step(model(random_sequences(model, 2, 6), Workers(), 2).value, Workers())
    assert (model.world.rssm.from_embedding - before).abs().max().item() == pytest.approx(
        1e-4, 0.01
    )


def test_replayed_returns_stop_at_an_end_a_time_out_and_a_missing_reward():
    batch = random_sequences(tiny_dreamer(), 3, 4)._replace(
        reward=torch.tensor([[9.0, 1, 2, 3], [9, 1, 9, 3], [9, 1, torch.nan, 3]]),
        first=torch.tensor([[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]).bool(),
        terminal=torch.tensor([[0, 0, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0]]).bool(),
    )
    values = torch.tensor([10.0, 20, 30, 40]).expand(3, 4)
    returns, counted = replayed_returns(batch, values, discount=0.5, mix=0.8)
    second = 2 + 0.5 * (0.2 * 30 + 0.8 * 3)
    assert counted.tolist() == [[True] * 3, [True, False, True], [True, False, True]]
    expected = [1 + 0.5 * (0.2 * 20 + 0.8 * second), second, 3, *[1 + 0.5 * 20, 3 + 0.5 * 40] * 2]
    assert returns[counted].tolist() == pytest.approx(expected)


def test_the_loss_on_replay_adds_the_critics_error_on_real_returns():
    def terms(model):
        torch.manual_seed(1)
        return model.behaviour.losses(model.world, starts, batch, Workers(), BATCH)

    model, plain = (with_actor("discrete", **{"policy.replay_weight": w}) for w in (0.3, 0))
    batch, starts = random_sequences(model), State(*torch.rand(2, BATCH, LENGTH, 16))
    found, without = terms(model), terms(plain)
    imagined = found["imagined_return"][0].view(BATCH, LENGTH)
    returns, counted = replayed_returns(batch, imagined, 0.997, 0.95)
    predicted = model.behaviour.critic(starts.features[:, :-1]).log_softmax(dim=-1)
    added = (found["critic_loss"] - without["critic_loss"]).mean(dim=0).view(BATCH, LENGTH)
    assert_close(added[:, :-1], 0.3 * counted * two_hot_loss(predicted, returns))
    assert_close(found["actor_loss"], without["actor_loss"])


def test_the_reward_weight_scales_its_loss_and_not_its_metric():
    def losses(model):
        torch.manual_seed(1)
        return model.world.losses(batch, model.world.encoder(batch.observations))[0]

    batch = random_sequences(tiny_dreamer())
    plain, heavy = (losses(tiny_dreamer({"model.reward_weight": weight})) for weight in (1, 10))
    assert_close(heavy["reward"], plain["reward"])
    assert_close(heavy["world_model"], plain["world_model"] + 9 * plain["reward"])


def test_imagination_starts_from_the_last_steps_of_each_sequence():
    def terms(model, starts, batch):
        torch.manual_seed(1)
        return model.behaviour.losses(model.world, starts, batch, Workers(), BATCH)

    some, every = (
        with_actor("discrete", policy={"starts": count, "replay_weight": 1}) for count in (3, None)
    )
    batch, starts = random_sequences(some), State(*torch.rand(2, BATCH, LENGTH, 16))
    last = State(*(part[:, -3:] for part in starts)), batch.map(lambda part: part[:, -3:])
    assert_close(terms(some, starts, batch), terms(every, *last))

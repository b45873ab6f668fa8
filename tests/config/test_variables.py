"""Secrets among an environment's arguments."""

import pickle

import pytest

from swm_ray import InputError, log
from swm_ray.config import variables
from swm_ray.config.resolve import config_text, resolve
from swm_ray.config.variables import expand
from swm_ray.log import notice

SECRET = "hunter2-sesame-0123"


def given(**arguments):
    return resolve("wall", settings=[("env.kwargs", arguments)])


@pytest.mark.parametrize(
    "arguments",
    [
        {"api_key": SECRET},
        {"apiKey": SECRET},
        {"hf_token": SECRET},
        {"accessToken": SECRET},
        {"PASSWORD": SECRET},
        {"licence": {"key": SECRET}},
        {"headers": [{"Authorization": f"Basic {SECRET}"}]},
        {"server": f"grpc://robot:{SECRET}@lab:50051"},
        {"server": f"https://lab/sim?token={SECRET}"},
        {"server": f"https://{SECRET}:@lab"},
        {"server": f"sim://me:&{SECRET}@lab"},
        {"database": f"host=lab password='{SECRET}'"},
        {"server": f"redis://me:x/{SECRET}@lab"},
        {"arguments": ["--level", "2", "--password", SECRET]},
        {"headers": [["Authorization", SECRET]]},
        {"login": f'{{"api_key": "{SECRET}"}}'},
    ],
)
def test_a_secret_reaches_the_environment_and_no_text(arguments):
    config = given(**arguments)
    assert SECRET not in config_text(config) + repr(config) + str(config.flat())
    assert expand(config.env.kwargs) == arguments


def test_ordinary_arguments_stay_as_they_are():
    plain = {"key": "gold", "max_tokens": 4096, "tokenizer": "gpt2", "author": "me", "pass": True}
    plain |= {"token_colour": "red", "pass_mode": "short", "items": ["token", "door"]}
    plain |= {"server": "http://lab:80/a@b", "mode": "basic room"}
    assert given(**plain).env.kwargs == plain


def test_two_secrets_are_two_settings_and_a_number_stays_one():
    first, second = (given(password=number).env.kwargs for number in (123456, 654321))
    assert first != second
    assert "123456" not in str(first)
    assert expand(first) == {"password": 123456}


def test_a_variable_travels_with_the_config_and_is_kept_out_of_notices(monkeypatch, capsys):
    monkeypatch.setattr(variables, "_held", {})
    monkeypatch.setenv("SIM_KEY", "from-the-shell")
    sent = pickle.dumps(given(api_key="${SIM_KEY}", url="https://lab/?key=${SIM_KEY}"))
    monkeypatch.delenv("SIM_KEY")
    with pytest.raises(InputError, match=r"env\.kwargs\.api_key needs the .* variable SIM_KEY"):
        expand(given(api_key="${SIM_KEY}").env.kwargs)
    arguments = expand(pickle.loads(sent).env.kwargs)
    assert arguments == {"api_key": "from-the-shell", "url": "https://lab/?key=from-the-shell"}
    notice(f"refused {arguments['api_key']}")
    assert capsys.readouterr().err == "refused ***\n"


def test_a_password_beside_a_variable_is_hidden(monkeypatch):
    monkeypatch.setenv("HOST", "lab")
    config = given(url=f"sim://me:{SECRET}@${{HOST}}/a")
    assert SECRET not in config_text(config)
    assert expand(config.env.kwargs) == {"url": f"sim://me:{SECRET}@lab/a"}


def test_a_process_that_only_passes_a_config_on_hides_its_secrets(monkeypatch):
    monkeypatch.setenv("SIM", "from-the-shell")
    sent = pickle.dumps(given(api_key="${SIM}", url=f"sim://me:{SECRET}@lab"))
    monkeypatch.setattr(log, "_secrets", set())
    pickle.loads(sent)
    assert log.redacted(f"me:{SECRET} with from-the-shell") == "me:*** with ***"

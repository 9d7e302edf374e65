from pathlib import Path

import pytest

from tests.promises import json_shapes, surface

PROMISED = set(Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines())


@pytest.fixture(scope="module")
def offered():
    return set(surface.promises())


def test_every_promised_name_argument_command_flag_and_route_is_still_there(offered):
    assert sorted(PROMISED - offered) == []


def test_all_that_the_manual_shows_is_promised(offered):
    assert sorted(offered - PROMISED) == [], surface.__doc__


def test_commands_and_streams_give_the_fields_that_the_manual_lists():
    given = json_shapes.given()

    assert {name: fields - given[name] for name, fields in json_shapes.documented().items()} == {
        name: set() for name in given
    }

"""Nothing that was promised is gone, and nothing is promised unseen."""

import pickle
import typing

import pytest

from fabricctl import api
from tests.compat import contract


def test_the_product_offers_exactly_what_is_promised(tmp_path):
    offered, promised = contract.offered(tmp_path), contract.promised()
    assert contract.lacking(promised, offered) == [], "These were promised: put them back"
    assert contract.lacking(offered, promised) == [], "To promise these, run `make contract`"


def test_a_rename_shows_both_ways():
    before, after = {"audit": ["--json"], "gone": []}, {"audit": ["--as-json"]}
    assert contract.lacking(before, after) == ["gone", "audit: --json"]
    assert contract.lacking(after, before) == ["audit: --as-json"]


def classes_in(hint):
    yield from (each for inner in typing.get_args(hint) for each in classes_in(inner))
    yield from (each for inner in hint for each in classes_in(inner)) if type(hint) is list else ()
    yield hint


@pytest.mark.parametrize("name", api.__all__)
def test_no_private_type_is_in_a_public_signature(name):
    public = getattr(api, name)
    hints = typing.get_type_hints(public.__init__ if name == "FabricctlError" else public)
    used = [each for hint in hints.values() for each in classes_in(hint)]
    ours = {each for each in used if getattr(each, "__module__", "").startswith("fabricctl")}
    assert used and ours <= {api.Options}


def test_a_refusal_crosses_a_process_pool_as_the_public_class(tmp_path):
    with pytest.raises(api.FabricctlError) as raised:
        api.audit(api.Options(inventory=tmp_path / "missing.yml"))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert type(copy) is api.FabricctlError
    assert (copy.message, copy.fix) == (raised.value.message, raised.value.fix)

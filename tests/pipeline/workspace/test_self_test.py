"""`auto` trusts a sandbox only for what it has been seen to refuse, and `doctor` says what was seen."""

from dataclasses import dataclass, replace

import pytest

from bot.cli.doctor import sandbox_findings
from config.settings import SandboxSettings
from config.words import words_for
from pipeline.sandbox import bubblewrap, registry
from pipeline.sandbox.self_test import self_test


@dataclass(frozen=True)
class Faulty:
    """A real sandbox that is given a wrong view, or a wrong command."""

    real: object
    fault: str

    def __getattr__(self, name):
        return getattr(self.real, name)

    def launch(self, view, argv):
        faults = {"network": {"network": True}, "hidden": {"hidden": ()}}
        argv = ["/bin/sh", "-c", ":"] if self.fault == "idle" else argv
        return self.real.launch(replace(view, **faults.get(self.fault, {})), argv)


def findings(settings, mode="auto", language="en"):
    settings = settings.model_copy(update={"sandbox": SandboxSettings(mode=mode)})
    return "\n".join(f"{each.level} {each.text}" for each in sandbox_findings(settings, words_for(language)))


def test_a_real_sandbox_refuses_all_that_succeeds_without_one(mode, settings):
    confined, unconfined = self_test(registry.choose(mode)), self_test(registry.choose("none"))
    assert confined.passed and not unconfined.refused
    assert confined.refused == unconfined.allowed and len(confined.refused) == 8
    assert f"ok {mode}; in its self-test it refused: reading outside" in findings(settings, mode)
    assert "自检通过" in findings(settings, mode, "zh")


@pytest.mark.parametrize(
    ("fault", "said"),
    [("network", "allowing: TCP, UDP"), ("hidden", "allowing: reading a hidden"), ("idle", "could not run")],
)
def test_auto_passes_over_a_sandbox_that_fails_but_a_named_one_stays(
    mode, settings, monkeypatch, fault, said
):
    faulty = Faulty(registry.choose(mode), fault)
    for name in "bubblewrap", "landlock":
        monkeypatch.setitem(registry.SANDBOXES, name, lambda: faulty)
    assert (registry.choose("auto").name, registry.choose(mode)) == ("ask", faulty)
    assert f"note {mode} is not used" in findings(settings) and said in findings(settings)
    assert findings(settings, mode).startswith("fault")


@pytest.mark.parametrize("mode_", ["auto", "bubblewrap"])
@pytest.mark.parametrize(("switch", "blamed"), [("1", True), (None, True), ("0", False)])
def test_doctor_gives_the_cure_where_apparmor_blocks_bubblewrap(
    settings, tmp_path, monkeypatch, mode_, switch, blamed
):
    (tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1\n"
    )
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "APPARMOR_SWITCH", tmp_path / "switch")
    if switch:
        (tmp_path / "switch").write_text(f"{switch}\n")
    said = findings(settings, mode_)
    assert "uid map: Permission denied" in said
    assert ("AppArmor" in said and f'{tmp_path}/bwrap" flags=(unconfined) {{ userns, }}' in said) == blamed

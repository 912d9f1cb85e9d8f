"""Publishing leaks no secrets, replaces nothing unasked, and recovers from failures of the Hub."""

import getpass
import shutil
import socket
from pathlib import Path

import pytest
from support.commands import PRELINGUAL, ROOT, SMALL, run, spawn
from support.hub import NARROW, READER, TOKEN
from support.studies import write_study

REPO = "model", "org/m"


def test_a_planted_token_home_path_and_stray_file_reach_neither_the_hub_nor_the_log(hub, stsb, pretrained):
    home, planted = Path("home/marguerite").absolute(), "hf_" + "Q" * 34
    shutil.copytree(pretrained, home / "pre")
    shutil.copytree(stsb, home / planted)
    folder = home / "tuned"
    run(
        "finetune --task stsb --mode layernorm --steps 2 --model",
        home / "pre",
        "--data",
        home / planted,
        "--out",
        folder,
    )
    assert planted in (folder / "run.json").read_text() and str(home) in (folder / "adapter_config.json").read_text()
    for stray in (".env", "notes.txt", "README.md", "kept/step-1.txt", "checkpoints/step-1/optimizer.safetensors"):
        (folder / stray).parent.mkdir(parents=True, exist_ok=True)
        (folder / stray).write_text(f"stray {planted}")
    output = hub.run("publish", folder, "--repo org/m --dry-run", HOME=str(home))
    assert not hub.requests and "adapter_model.safetensors" in output and "# A LayerNorm adapter" in output
    output += hub.run("publish", folder, "--repo org/m", HOME=str(home))
    files = [each for repo in hub.repos.values() for each in repo.files().items()]
    seen = output + repr(hub.requests) + repr(files)
    for secret in (
        planted,
        TOKEN,
        "marguerite",
        "stray",
        "predictions-",
        "optimizer.s",
        f'"{socket.gethostname()}"',
        f'"{getpass.getuser()}"',
    ):
        assert secret not in seen
    assert all(repo.private for repo in hub.repos.values())


def test_a_token_in_a_class_name_stops_everything(hub, pretrained):
    Path("a.csv").write_text("text,label\n" + "".join(f"row {n},{['yes', TOKEN][n % 2]}\n" for n in range(40)))
    run("finetune --task custom --data a.csv --steps 1 --out tuned --model", pretrained)
    output = hub.run("publish tuned --repo org/m", status=2)
    assert "would show a token" in output and TOKEN not in output and not hub.writes()


@pytest.mark.parametrize(
    ("token", "flags", "message"),
    [
        ("", "--repo org/m", "not logged in"),
        ("hf_expired", "--repo org/m", "does not accept your token"),
        (READER, "--repo org/m", "may only read"),
        (NARROW, "--repo org/m", "no permission"),
        (TOKEN, "--repo guests/m", "no permission to write to guests"),
        (TOKEN, "--repo org/m --license mine", "knows no licence"),
        (TOKEN, "--repo org/a--b", "cannot name a repository"),
    ],
)
def test_a_refusal_is_one_message_before_any_upload(token, flags, message, hub, pretrained):
    output = hub.run("publish", pretrained, flags, status=2, HF_TOKEN=token)
    assert message in output and output.count("\n") == 1 and not (token and token in output)
    assert not hub.repos and not hub.large


def test_no_network_is_one_message(hub, pretrained):
    with socket.socket() as closed:  # bound and not listening
        closed.bind(("127.0.0.1", 0))
        environment = hub.environment | {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        done = spawn(
            [PRELINGUAL[0], ROOT / "evaluation/publish.py"], pretrained, "--repo org/m", status=1, **environment
        )
    assert done.stderr.startswith("prelingual: Cannot reach the Hub") and done.stderr.count("\n") == 1


def test_a_repository_keeps_its_visibility_and_a_public_one_needs_the_flag(hub, pretrained):
    hub.run("publish", pretrained, "--repo org/m")
    assert (
        "stays so" in hub.run("publish", pretrained, "--repo org/m --public --license mit") and hub.repos[REPO].private
    )
    hub.repos[REPO].private, before = False, dict(hub.repos[REPO].branches)
    assert "Pass --public" in hub.run("publish", pretrained, "--repo org/m --license apache-2.0", status=2)
    assert hub.repos[REPO].branches == before


def test_an_edited_card_is_not_overwritten_unasked(hub, pretrained, finetuned):
    hub.run("publish", pretrained, "--repo org/m")
    edited = hub.repos[REPO].files()["README.md"].replace(b"## Limits", b"## Caveats")
    hub.repos[REPO].edit({"README.md": edited, "theirs.txt": b"kept"})
    assert "stays as it is" in hub.run("publish", pretrained, "--repo org/m")
    assert "--overwrite-card" in hub.run("publish", finetuned, "--repo org/m --overwrite", status=2)
    assert hub.repos[REPO].files()["README.md"] == edited
    hub.run("publish", finetuned, "--repo org/m --overwrite --overwrite-card")
    assert b"fine-tuned on stsb" in hub.repos[REPO].files()["README.md"] and "theirs.txt" in hub.repos[REPO].files()


TINY_STUDY = """
tasks = ["stsb"]
pretrain = { steps = 2, batch_size = 4, tokens = 500 }
finetune = { steps = 2, batch_size = 4, mode = "layernorm" }
arms.unigram = { language = "unigram,vocab_size=100" }
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["a second config", "a run", "a study"])
def test_after_a_fault_at_any_request_publishing_again_ends_as_a_clean_publish(kind, hub, stsb):
    earlier = []
    if kind == "a second config":
        for config, out in {"L2": "first", "L4": "out"}.items():
            run(f"build flat-parentheses:{config},min_length=8,max_length=8 --tokens 500 --out {out}")
        earlier = ["publish first --repo org/x"]
    elif kind == "a run":
        run("pretrain", SMALL, "--steps 2 --keep-every 1 --out out")
    else:
        run(write_study(TINY_STUDY), "--out out --data", stsb)

    def publish(fault=None):
        hub.clear()
        for command in earlier:
            hub.run(command)
        hub.requests, hub.fault = [], fault
        hub.run("publish out --repo org/x", status=None if fault else 0)
        hub.fault = None
        return len(hub.requests)

    requests, clean = publish(), hub.state()
    hub.run("publish out --repo org/x")
    assert hub.state() == clean
    # A study repeats the requests of the other two, so every other one of its requests is enough.
    for turn, first_failure in enumerate(range(1, requests + 1, 2 if kind == "a study" else 1)):
        for fault in [429, 500, "drop"] if kind == "a run" else [[429, 500, "drop"][turn % 3]]:
            publish(
                lambda number, first_failure=first_failure, fault=fault: number >= first_failure and fault
            )  # outlasting any retry
            hub.run("publish out --repo org/x")
            assert hub.state() == clean, (first_failure, fault)

"""The files that `report` writes, for small studies that are really trained."""

import csv
import os
import re
import shutil
from contextlib import chdir
from pathlib import Path
from statistics import fmean, stdev

import pytest
from support.commands import fails, read, run, snapshot
from support.data import pairs, write_glue, write_stsb, write_text
from support.simulated import diverge
from support.studies import finished, results, write_study

STUDY = """
paper = "chiang-lee"
tasks = ["stsb", "qnli", "qnli-adv", { task = "custom", name = "mine", data = "mine.csv" }]
reference = { corpus = "wikipedia-en", vocab_size = 100 }
finetune_seeds = [0, 1]
pretrain = { steps = 4, batch_size = 8, tokens = 20000, layers = 1, width = 32 }
finetune = { steps = 4, batch_size = 8, train_rows = 100 }
probe = { passages = 3, min_length = 8, arms = ["=1+1"] }

[arms.Scratch]

[arms."<b>x</b>"]
language = "flat-parentheses:L2"
published = "Flat-2"

[arms."=1+1"]
language = "flat-parentheses:L4"

[arms."$a_b & 100% \\\\input{x}"]
language = "text:wikipedia-kn"
tasks = ["stsb"]

[contrasts]
"<script>alert(1)</script>" = { arms = ["=1+1"], against = ["<b>x</b>"] }
"""
NAMES = ["Scratch", "<b>x</b>", "=1+1", "$a_b & 100% \\input{x}"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("report")):
        data = write_glue(write_stsb(Path("data")), "qnli")
        write_text(data / "wikipedia-en/text.txt")
        write_text(data / "squad/text.txt", 20)
        other = write_text(data / "wikipedia-kn/text.txt")
        other.write_text(other.read_text().replace("a", "ಕಾ"), encoding="utf-8")
        Path("mine.csv").write_text("text;label\n" + "".join(f"{a};{'+-'[s > 2]}ve\n" for a, _, s in pairs(80, 0)))
        run(write_study(STUDY), "--data data --out out")
    shutil.rmtree(folder / "data")
    return folder / "out"


def cells(report, arm, table=0):
    rows = [line.split(" | ")[1:] for line in report.splitlines() if line.startswith(f"| {arm} | ")]
    return [cell.removesuffix(" |").split("<br>") for cell in rows[table]]


def test_the_tables_follow_from_the_runs(study):
    report = (study / "report.md").read_text()

    def scores(arm):
        rows = [row for row in results(study) if (row["arm"], row["metric"]) == (arm, "spearmanr")]
        return [100 * float(row["value"]) for row in rows]

    own, scratch = scores("<b>x</b>"), scores("Scratch")
    score, paper = cells(report, r"\<b\>x\</b\>")[0]  # one pre-training seed gives no interval
    assert score == f"{fmean(own):.1f} ({stdev(own):.1f})" + " †" * (fmean(own) <= 0) and paper == "paper 38.5 (6.0)"
    low, high = map(float, cells(report, "Scratch")[0][1].split(" to "))
    assert low < fmean(scratch) < high
    gain, verdict, paper = cells(report, r"\<b\>x\</b\>", 1)[0]
    assert gain.replace("−", "-") == f"{fmean(own) - fmean(scratch):+.1f}" and verdict == "not tested"
    assert paper == "paper +19.9"
    assert cells(report, "best constant", 1)[1] == ["100.0"] and "†" in cells(report, "Scratch", 1)[1][0]
    for expected in (
        "tfidf-cosine",
        "bag-of-words",
        "one pre-training seed",
        "smaller than the paper's",
        "only a part",
    ):
        assert expected in report
    assert sorted(file.name for file in (study / "figures").iterdir()) == ["length.svg", "loss.svg", "probe.svg"]


def test_a_text_has_its_own_tokenizer_and_is_fine_tuned_with_the_studys(study):
    tokenizers = {(folder / "tokenizer.json").read_text() for folder in (study / "finetune").iterdir()}
    [text] = (study / "pretrain").glob("text-*")
    assert len(tokenizers) == 1 and "ಕ" not in tokenizers.pop() and "ಕ" in (text / "tokenizer.json").read_text()


def test_a_challenge_set_scores_the_models_of_its_task(study):
    trained = {read(study / row["run"], "run.json")["id"] for row in results(study) if row["task"] == "qnli"}
    parents = {read(folder, "run.json")["inputs"]["parent"] for folder in (study / "evaluate").iterdir()}
    assert parents == trained and len(parents) == 6


def test_the_report_is_reproduced_from_a_copy_of_the_folder_alone(study):
    shutil.copytree(study, "moved", ignore=shutil.ignore_patterns("report.*", "figures", "results.csv", "diff*"))
    run("report moved")
    assert snapshot("moved") == snapshot(study)
    assert "holds no study" in fails("report", next((study / "pretrain").iterdir()))


def test_names_stay_text_in_latex_and_in_a_spreadsheet(study):
    latex = (study / "tables.tex").read_text()
    assert r"\textless{}b\textgreater{}x" in latex and r"\$a\_b \& 100\% \textbackslash{}input\{x\}" in latex
    for file in study.rglob("*.csv"):
        for cell in (cell for row in csv.reader(file.read_text().splitlines()) for cell in row):
            assert not re.match(r"[=+@]|-\D", cell), file
    assert "'=1+1" in {row["arm"] for row in results(study)}


UNEQUAL = """
preset = "tiny"
tasks = ["overlap,train=200"]
pretrain = { steps = 2, batch_size = 8, tokens = 20000 }
finetune = { steps = 2, batch_size = 8 }

[arms.scratch]
finetune.lr = [1e-4, 1e-3]

[arms.unigram]
language = "unigram"
pretrain.preset = "small"
finetune.train_rows = 100
"""


def test_unequal_arms_are_named_and_published_with_no_verdict(hub):
    printed = run(write_study(UNEQUAL), "--out out")
    assert "for unigram: preset (small against tiny); layers (3 against 2); " in printed
    assert "fine-tuning training rows (100 against 200)" in printed
    assert "| unigram | small | 3 | 128 | 2,000 |" in Path("out/report.md").read_text()

    diverge(min(Path("out/trials").iterdir()))
    hub.run("publish out --repo org/s")
    files = hub.repos["dataset", "org/s"].files()
    assert files["differences.csv"] == Path("out/differences.csv").read_bytes() and b" diverged |" in files["report.md"]
    assert b"(no verdict: too few seeds)" in hub.repos["model", "org/s-unigram"].files()["README.md"]


@pytest.mark.slow
def test_the_page_fits_a_phone_fetches_nothing_and_keeps_names_as_text(study):
    from playwright.sync_api import sync_playwright

    if not (chromium := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH, or its path in CHROMIUM")
    page_file = Path(shutil.copy(study / "report.html", ".")).resolve()
    with sync_playwright() as playwright:
        page, fetched = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.set_viewport_size({"width": 360, "height": 740})
        page.goto(page_file.as_uri())
        assert page.locator("tbody th").all_inner_texts()[:4] == NAMES and page.locator("b, script").count() == 0
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert (
            len(widths) == 8 and all(widths) and [url for url in fetched if url[:5] != "data:"] == [page_file.as_uri()]
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_study_stored_by_version_0_1_is_reported_and_not_run_again():
    shutil.copytree(Path(__file__).parent / "stored-0.1", ".", dirs_exist_ok=True)
    before, runs = results("out"), finished("out")
    Path("out/report.html").write_text("mine")
    assert "holds report.html, which prelingual did not write" in fails("report out")
    Path("out/report.html").unlink()
    run("report out")
    report = Path("out/report.md").read_text()
    assert results("out") == before and cells(report, "=nesting", 1)[0] == ["−5.0", "not tested"]
    assert "| Arm | 0.0001 | 0.001 |" in report and "Uni-gram entropy" in report
    write_stsb(Path("data"))
    assert 'preset = "tiny"' in fails("study study.toml --data data --out out")
    Path("study.toml").write_text('preset = "tiny"\n' + Path("study.toml").read_text())
    run("study study.toml --data data --out out")
    assert [folder.parent.name for folder, _ in finished("out").items() - runs.items()] == ["baselines"]
    assert results("out") == before

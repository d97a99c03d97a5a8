"""Each exercise's check fails on its stub, passes on its answer, and fails on a near miss."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
GUIDE = ROOT / "docs/guide"
NAMES = sorted(path.stem for path in GUIDE.glob("answers/*.py"))

# A mistake that a student might make in each: what the answer has, and what takes its place.
SLIPS = {
    "unit": ("dy - y *", "dy - x *"),
    "glu": ("dy * left * gate", "dy * gate"),
    "gru": ("dz_g * r]", "dz_g]"),
    "dot_attention": ("backward_softmax(da) * self.scale", "backward_softmax(da)"),
    "jump_matrix": ("np.add.at(dw, index, dM)", "dw[index] += dM"),
    "momentum": ("p.grad.fill(0)", "pass"),
    "greedy": ("EOS + 1", "EOS"),
    "gate": ("axis=1), ds", "axis=1), None"),
    "rms_norm": ("dy * self.gain.value", "dy"),
    "weighted_means": (
        "a @ values",
        "sum(a[..., [j]] * values[:, [j]] for j in range(a.shape[2]))",
    ),
    "number_tags": ("dict.fromkeys(", "list("),
}


def outcomes(*options):
    """Of the student's command, by the exercise's name."""
    command = [sys.executable, "-m", "pytest", "docs/guide/exercises", "-rA", "--tb=no", *options]
    command += ["-p", "no:cacheprovider", "--color=no"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8").stdout
    return {name: word for word, name in re.findall(r"^([A-Z]+) \S+::test_(\w+)", printed, re.M)}


def test_every_check_fails_on_its_stub():
    assert outcomes() == dict.fromkeys(NAMES, "FAILED")


def test_every_check_passes_on_its_answer():
    assert outcomes("--work=docs/guide/answers") == dict.fromkeys(NAMES, "PASSED")


def test_every_check_fails_on_a_near_miss(tmp_path):
    for name in NAMES:
        answer = (GUIDE / f"answers/{name}.py").read_text("utf-8")
        (tmp_path / f"{name}.py").write_text(answer.replace(*SLIPS[name]), "utf-8")
    assert outcomes(f"--work={tmp_path}") == dict.fromkeys(NAMES, "FAILED")


def test_every_exercise_is_set_in_a_chapter():
    text = "".join(page.read_text("utf-8") for page in GUIDE.glob("[1-9]*.md"))
    assert sorted(set(re.findall(r"\(exercises/(\w+)\.py\)", text))) == NAMES

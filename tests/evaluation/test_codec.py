import json
import math

import pytest

from sceneforge.codec import compress
from sceneforge.evaluation.codec import Measurement, RatePoint, summarise
from sceneforge.formats import read_image, write_image
from sceneforge.scene.defaults import compose
from sceneforge.tracer import trace


def test_peers_are_compared_at_equal_psnr_and_never_beyond_their_curves():
    line = [RatePoint(1000, 40), RatePoint(4000, 44)]
    curves = {"AVIF": line, "JPEG": line, "WebP": [RatePoint(500, 30), RatePoint(900, 41)]}
    report = summarise([Measurement(RatePoint(size, db), None, curves) for size, db in ((30, 41), (70, 43))])
    assert (report.size, report.psnr_db, report.worst_psnr_db, report.fallbacks) == (50, 42, 41, 2)
    assert report.times_smaller["AVIF"] == pytest.approx(2000 / 50) and math.isnan(report.times_smaller["WebP"])
    assert "2,000 bytes, 40.0 times" in str(report) and "not reached" in str(report)


def test_the_command_measures_what_compress_writes_and_plots_it(cli, tmp_path):
    write_image(tmp_path / "a.png", trace(compose([("large red rubber cube", (0, 1), 0.3)])))
    status, told, _ = cli("evaluate", "codec", tmp_path / "a.png", "-o", tmp_path / "plot.png", "--json")
    report, stored = json.loads(told), compress(tmp_path / "a.png", tmp_path / "a.sfg")
    assert status == 0 and (report["size"], report["psnr_db"]) == (stored.size, stored.psnr_db)
    assert list(report["curves"]) == ["sceneforge", "AVIF", "WebP", "JPEG"]
    assert all(curve == sorted(curve) for curve in report["curves"].values())
    assert read_image(tmp_path / "plot.png").std() > 5
    assert "already exists" in cli("evaluate", "codec", tmp_path / "a.png", "-o", tmp_path / "plot.png")[2]

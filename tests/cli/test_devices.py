import json

from singa_cli.main import main


def test_devices(capsys):
    assert main(["devices", "--json"]) == 0
    reports = json.loads(capsys.readouterr().out)
    assert {report["name"].partition(":")[0] for report in reports} == {"cpu", "cuda", "opencl", "reference"}
    assert all(report["detail"] for report in reports)
    assert [report["usable"] for report in reports if report["name"] == "reference"] == [True]

    assert main(["devices"]) == 0
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [[report["name"], "yes" if report["usable"] else "no"] for report in reports]

from swm_ray.storage.hub import weights_file


def test_dinov2_is_its_pinned_revision_wherever_the_main_branch_points(tmp_path, monkeypatch):
    pinned = weights_file("backbone.weights", "facebook/dinov2-small")
    repository = tmp_path / "models--facebook--dinov2-small"
    for revision in (pinned.parent.name, "0" * 40):
        (repository / "snapshots" / revision).mkdir(parents=True)
        (repository / "snapshots" / revision / pinned.name).touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    found = weights_file("backbone.weights", "facebook/dinov2-small")
    assert found == repository / "snapshots/ed25f3a31f01632728cabb09d1542f84ab7b0056" / pinned.name

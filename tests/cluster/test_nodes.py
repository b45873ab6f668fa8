"""What a cluster can give, and what is said while work waits for it."""

import shutil

import pytest

from swm_ray.cluster import autoscaler, nodes, ray_private
from swm_ray.cluster.admission import Admission, admitting
from swm_ray.cluster.resources import Node, Resources
from swm_ray.config.common import RuntimeConfig
from swm_ray.config.yaml_text import read_yaml
from swm_ray.errors import InputError, RunError
from swm_ray.storage.leftovers import remove_leftovers

HEAD, COMING = Node(0, 0), Node(8, 1, live=False)


@pytest.fixture
def cluster_of(monkeypatch):
    """Sets the nodes, and lets so many seconds pass."""
    now = [0]
    monkeypatch.setattr(nodes, "is_private", lambda: False)
    monkeypatch.setattr(nodes.time, "monotonic", lambda: now[0])

    def later(seconds, *found):
        now[0] += seconds
        monkeypatch.setattr(nodes, "survey", lambda: [HEAD, *found])

    return later


def test_an_offer_is_what_the_limits_leave(monkeypatch):
    kinds = {
        "head": {"resources": {"CPU": 2}},
        "small": {"resources": {"CPU": 4}, "max_workers": 3},
        "gpu": {"resources": {"CPU": 8, "GPU": 1}},
    }
    config = {"max_workers": 5, "head_node_type": "head", "available_node_types": kinds}
    monkeypatch.setattr(autoscaler, "_settings", lambda address: config)
    offered = autoscaler.on_offer([Node(4, 0)], "")
    assert offered == [Node(4, 0, live=False)] * 2 + [COMING] * 4


def test_the_kuberay_example_offers_its_worker(monkeypatch):
    from manual import DOCS

    spec = read_yaml(DOCS.parent / "deploy/rayjob.yaml")["spec"]["rayClusterSpec"]
    stored = {"metadata": {"name": "swm", "namespace": "lab"}, "spec": spec}
    client = "ray.autoscaler._private.kuberay.node_provider.KubernetesHttpApiClient.get"
    monkeypatch.setattr(client, lambda self, path: {"rayclusters/swm": stored}[path])
    monkeypatch.setenv("RAY_CLUSTER_NAME", "swm")
    monkeypatch.setenv("RAY_CLUSTER_NAMESPACE", "lab")
    assert [node[:2] for node in autoscaler.on_offer([], "a KubeRay head")] == [(4, 0)]
    spec["enableInTreeAutoscaling"] = False
    assert ray_private.kuberay_autoscaling("swm", "lab") == {}


def test_a_run_asks_an_autoscaler_for_few_nodes_unless_told_otherwise():
    offered = [HEAD, *[COMING] * 100]
    usual = Resources(offered, RuntimeConfig())
    assert [usual.actors(model).workers for model in (False, True)] == [32, 4]
    assert usual.trainers()[:3] == (1, 8, True)
    assert Resources(offered, RuntimeConfig(workers=64)).actors(True).workers == 64
    assert Resources([Node(2, 1), COMING], RuntimeConfig()).trainers().cpus == 2


def test_a_wait_is_announced_with_its_reason(cluster_of, capsys):
    wait = nodes.NodeWait(1, 1, seconds=600)
    for found in (COMING, COMING, Node(8, 1), Node(8, 0)):
        cluster_of(20, found)
        wait.tick(stalled=True)
    wanted = "1 worker with 1 CPU and 1 GPU"
    assert capsys.readouterr().err.splitlines() == [
        f"Waiting for the autoscaler to make room for {wanted}",
        f"Waiting for the cluster to start {wanted}. Other jobs may hold its nodes, or a new node "
        "may not reach the run's bucket",
        f"Waiting for nodes with room for {wanted}. Too few are left",
    ]


@pytest.mark.parametrize("found", [COMING, Node(8, 0)])
def test_a_wait_is_counted_from_the_loss_and_has_an_end(cluster_of, found):
    wait = nodes.NodeWait(1, 1, seconds=600)
    for seconds in (5000, *[30] * 20):
        cluster_of(seconds, found)
        wait.tick(stalled=True)
    cluster_of(2, found)
    with pytest.raises(RunError, match=r"runtime\.node_seconds \(600\)"):
        wait.tick(stalled=True)


def test_a_group_shrinks_to_the_nodes_that_are_left_and_keeps_to_gpus(cluster_of):
    before = Resources([Node(8, 1)] * 4, RuntimeConfig(train_workers=4))
    cluster_of(0, Node(8, 1), Node(8, 1), Node(64, 0))
    assert nodes.resurveyed(before).trainers()[:3] == (2, 8, True)


def test_a_node_is_told_which_folder_it_lacks(tmp_path):
    with admitting([tmp_path / "run"], []) as admission:
        remove_leftovers(tmp_path / "run")
        admission.require()
        shutil.rmtree(admission.files[0])  # as on a node with a folder of its own there
        with pytest.raises(InputError, match=f"node .* cannot see {tmp_path}/run. "):
            admission.require()
    with pytest.raises(InputError, match=r"and the driver 0\.0\.1"):
        Admission("0.0.1").require()

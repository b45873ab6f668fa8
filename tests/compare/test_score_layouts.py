"""Which column is the score, which way is better, and which rows are final."""

import json

import pandas as pd
import pytest
from toy_runs import make_run, make_sweep

from swm_ray import InputError
from swm_ray.compare.direction import direction
from swm_ray.compare.output.sheets import sheets
from swm_ray.compare.ranking import CompareOptions, compare

LOSSES = "method,task,seed,score,loss\nB,wall,0,0.9,0.75\nA,wall,0,0.1,0.125\n"
MLFLOW = """\
"Start Time","Duration","Run ID","Name","Source Type","Source Name","User","Status","algo","seed",\
"eval/return"
"2025-01-02 10:00:00","2.1h","a1","calm-owl-1","LOCAL","t.py","me","FINISHED","A","0","'-2"
"2025-01-02 10:00:00","1.1min","a2","calm-owl-2","LOCAL","t.py","me","FAILED","B","0","50"
"2025-01-02 10:00:00","2.1h","a3","calm-owl-3","LOCAL","t.py","me","FINISHED","B","0","'-4"
"2025-01-02 10:00:00","","a4","calm-owl-4","LOCAL","t.py","me","RUNNING","B","1","50"
"2025-01-02 10:00:00","9h","a5","the sweep","LOCAL","t.py","me","FINISHED","","",""
"""
SEARCH_RUNS = """\
,run_id,status,metrics.eval/return,params.method,params.env.name,params.seed,tags.mlflow.runName
0,a1,FINISHED,-2,A,wall,0,x
1,a2,KILLED,50,B,wall,1,y
2,a3,FINISHED,-4,B,wall,0,z
"""
WANDB = """\
"Name","State","Notes","Group","Runtime","env_id","_step","eval/return"
"A_seed1","finished","-","","70","Ant-v5","900","-2"
"B_seed1","finished","-","","70","Ant-v5","900","-4"
"B_seed2","crashed","-","","7","Ant-v5","90","50"
"""
WANDB_CHART = """\
"Step","A - eval/return","A - eval/return__MIN","A - eval/return__MAX",\
"B-seed-1 - eval/return","B-seed-2 - eval/return"
"10","7","7","7","","50"
"99","-2","-2","-2","",""
"100","","","","-4",""
"""
MLFLOW_CHART = """\
"Run","Run ID","metric","step","timestamp","value"
"A","a1","eval/return","100","2","'-2"
"A","a1","eval/return","20","1","7"
"A","a1","loss","100","2","9"
"B","a2","eval/return","100","2","'-4"
"B","a3","eval/return","20","2","50"
"""


def compared(tmp_path, text, *others, **options):
    (tmp_path / "mine.csv").write_text(text, "utf-8")
    return compare([*others, tmp_path / "mine.csv"], CompareOptions(**options))


def ranked(comparison):
    return [(one.name, one.estimates["mean"].value) for one in comparison.standings]


@pytest.mark.parametrize(
    ("mode", "names"),
    [
        (
            "min",
            "ssim/lpips/rollout/sparse/value ssim/lpips/no_change plan/final_block_angle "
            "plan/moving/terminal_final_agent_position plan/model_steps plan/seconds_per_plan "
            "plan/token_ops plan/flops plan/net_action_error held_out/reward_loss iou/mt_cam/dense/"
            "blank ball/imagined/ball/value ball/probe/latent/error_x/value sae/dead_fraction "
            "shifts/dense/looks/win/all_units/distance LPIPS Loss/reward valLoss fid_score time",
        ),
        (
            "max",
            "plan/success_rate plan/collision/success_rate plan/action_accuracy eval/return_mean "
            "eval/human_normalised ssim/psnr/rollout/sparse/value probes/goal/sparse/value "
            "iou/dynamics/sparse/value atlas/sparse/selectivity/best sae/explained_variance "
            "ball/probe/gain_over/erased/value ball/probe/latent/r2/value ball/imagined/recovered/"
            "value shifts/dense/looks/lossy/all_units/success_rate rollout/ep_rew_mean",
        ),
        (
            None,
            "eval/length_mean eval/return_std sae/active_units data/error ssim/horizon time/fps "
            "interventions/sparse/zero/chosen/frame_change distance_reward steps_to_success "
            "neg_loss frames_per_second distance_travelled",
        ),
    ],
)
def test_a_name_tells_the_better_direction_or_none(mode, names):
    assert [name for name in names.split() if direction(name) != mode] == []


def test_a_sweep_is_ranked_by_the_lowest_lpips_and_an_unknown_direction_is_asked_for(tmp_path):
    for name, folder in (("ssim/lpips/rollout/sparse/value", "a"), ("eval/length_mean", "b")):
        for top_k, score in ((32, 0.5), (64, 0.25)):
            path = tmp_path / folder / str(top_k)
            make_run(path, 0, metrics={name: score}, settings={"sae.top_k": top_k})
    lowest = compare([tmp_path / "a"], CompareOptions("ssim/lpips/rollout/sparse/value"))
    assert ranked(lowest)[0] == ("sae.top_k=64", 0.25)
    with pytest.raises(InputError, match="Add --mode max or --mode min"):
        compare([tmp_path / "b"], CompareOptions("eval/length_mean"))


def test_the_metric_names_the_column(tmp_path):
    assert ranked(compared(tmp_path, LOSSES, metric="loss")) == [("A", 0.125), ("B", 0.75)]
    assert ranked(compared(tmp_path, LOSSES)) == [("B", 0.9), ("A", 0.1)]
    run = make_run(tmp_path / "run", 0, metrics={"dynamics/loss": 0.5})
    assert ranked(compared(tmp_path, LOSSES, run, metric="dynamics/loss"))[1] == ("swm", 0.5)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LOSSES, dict(metric="loss")),
        (LOSSES, dict(mode="min")),
        ("method,task,lives\nA,Pong,3\nB,Pong,1", dict(metric="lives", mode="min")),
        ("Game,A,=B\nPong,50%,80%\nAlien,900,300", {}),
    ],
)
def test_scores_csv_is_read_back_with_its_metric_and_direction(tmp_path, text, options):
    first = compared(tmp_path, text, **options)
    again = compared(tmp_path, sheets(first)["scores.csv"].decode())
    assert (ranked(again), again.scale.metric) == (ranked(first), first.scale.metric)


def test_a_sweeps_scores_csv_keeps_its_direction_and_its_pruned_seeds(tmp_path):
    outcomes = {32: [4, 6], 64: [1, "pruned"], 128: [2, 3]}
    sweep = make_sweep(tmp_path / "s", "sae.top_k", outcomes, metric="plan/x", mode="min")
    text = sheets(compare([sweep], CompareOptions()))["scores.csv"].decode()
    ranks = [(one.name[10:], one.rank) for one in compared(tmp_path, text).standings]
    assert ranks == [("128", 1), ("32", 2), ("64", None)]
    with pytest.raises(InputError, match="are plan/x, which cannot be ranked as plan/success"):
        compared(tmp_path, text, make_run(tmp_path / "run", 1))


@pytest.mark.parametrize(
    "text", [MLFLOW, SEARCH_RUNS, WANDB, WANDB_CHART, MLFLOW_CHART], ids=range(5)
)
def test_an_export_gives_the_final_scores_of_its_finished_runs(tmp_path, text):
    comparison = compared(tmp_path, text, metric="eval/return")
    assert ranked(comparison) == [("A", -2), ("B", -4)]
    assert [entry.method for entry in comparison.unscored] == ["B"]


def test_tensorboards_downloads_are_named_by_their_files(tmp_path):
    for run, end, loss in (("A_seed0", 100, 1), ("A_seed1", 98, 2), ("B", 100, 3), ("C", 30, 0)):
        text = f"Wall time,Step,Value\r\n1.5,10,0.5\r\n2.5,{end},{loss}\r\n"
        (tmp_path / f"run-{run}-tag-val_loss.csv").write_text(text)
    comparison = compare(sorted(tmp_path.iterdir()), CompareOptions())
    assert ranked(comparison) == [("A", 1.5), ("B", 3)]
    assert [entry.cause for entry in comparison.unscored] == ["it ends at step 30 of 100"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Task,A,B,Mean,Notes\nx,0.5,0.25,9,\ny,1 ± 0.1,0.25,9,new\nMean score,9,9,9,", {}),
        ("task;seed;A;B\nx;0;50 %;25,0%\nx;1;100 %;25,0%", {}),
        (",A,B\nBoxing,6.1,3.1\nFreeway,29.6,7.4", {}),
        ("Agent,Boxing,Freeway\nA,6.1,100%\nB,3.1,25%", {}),
        ("method,x,y\nA,0.5,1\nB,0.25,0.25", dict(headings="tasks")),
        ("method,task,seed 1,seed 2\nA,x,0.5,1\nB,x,0.25,", {}),
        ("method,task,Success (%)\nA,x,50\nA,x,100\nB,x,25", {}),
        ("method,task,seed,score,steps,state\nA,x,0,0.75,100k,pixels\nB,x,0,0.25,1M,joints", {}),
        ("run,step,score\nA,1,9\nA,2,0.75\nB,2,0.25", dict(column=["method=run"])),
        ("who,where,reward\nA,x,0.75\nB,x,0.25", dict(column=["method=who", "task=Where"])),
    ],
)
def test_other_layouts_give_the_same_ranking(tmp_path, text, options):
    expected = [("A", pytest.approx(0.75)), ("B", pytest.approx(0.25))]
    assert ranked(compared(tmp_path, text, **options)) == expected


def test_several_columns_make_one_method_and_rows_without_seeds_say_how_they_differ(tmp_path):
    text = "algo,lr,task,score\nA,0.1,x,1\nA,0.2,x,3"
    assert "They differ in 'lr'" in compared(tmp_path, text).warnings[0]
    apart = compared(tmp_path, text, column=["method=algo", "method=lr"])
    assert ranked(apart) == [("algo=A, lr=0.2", 3), ("algo=A, lr=0.1", 1)]


def test_workbooks_and_windows_text_are_read(cli, tmp_path):
    frame = pd.DataFrame({"Task": ["x", "y"], "Müller™": [1.234, 2.766]})
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",", encoding="cp1252")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.head(1).to_excel(book, sheet_name="old")
        frame.to_excel(book, sheet_name="new", startrow=2, startcol=1, index=False)
    for name in ("a.csv", "a.xlsx"):
        assert ranked(compare([tmp_path / name], CompareOptions(sheet="new"))) == [("Müller™", 2)]
    assert "'old', 'new'. Choose one with --sheet" in cli("compare", tmp_path / "a.xlsx").err


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (LOSSES, dict(metric="los"), "no column named los. .* 'score', 'loss'"),
        (LOSSES, dict(column=["method=Name"]), "no table has 'Name'"),
        (LOSSES, dict(column=["Name"]), "is not ROLE=HEADING"),
        (MLFLOW_CHART, {}, "holds the metrics 'eval/return', 'loss'"),
        ("Wall time,Step,Value\n1,1,1", {}, "Add --mode"),
        ("task,seed,loss,accuracy\nx,0,1,2", {}, "Choose one with --metric"),
        ("method,task,step,score\nA,x,1,1\nA,x,2,1", {}, "two steps of one run, or two runs"),
        ("method,task,score,status\nA,x,1,hmm", {}, "line 2: the status 'hmm' does not say"),
        ("method,task,result,time\nA,x,1,1", {}, "Choose one with --metric"),
        ("Name,State,Runtime\nA,finished,70", {}, "Choose one with --metric"),
        ("method,task,seed,score\n,x,0,1", {}, "line 2: the method is empty"),
        ("rank,method,mean,median,tasks,runs\n1,A,1,1,1,1", {}, "no column named score"),
    ],
    ids=range(12),
)
def test_what_could_be_read_in_two_ways_is_refused(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        compared(tmp_path, text, **options)


@pytest.mark.parametrize("heading", ["score (lower is better)", "score ↓", "Brier score"])
def test_a_heading_that_says_lower_is_better(tmp_path, cli, heading):
    (path := tmp_path / "t.csv").write_text(f"method,seed,{heading}\nB,0,0.9\nA,0,0.1\n", "utf-8")
    ending = cli("compare", path, "--out", tmp_path / "out", "--json")
    assert json.loads(ending.out)["mode"] == "min"

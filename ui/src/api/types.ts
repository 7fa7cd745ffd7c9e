// The documents of /aftershock/api/, as its OpenAPI description gives them.

export type State = "done" | "stale" | "failed" | "blocked" | "running" | "waiting";
export type Counts = Partial<Record<State, number>>;

export type Named = { dag: string; task: string; period: string };
export type Linked = Named & { run_id: string | null; mapped: boolean };
export type Item = Linked & { state: State; reason: string };

/** Some steps of one run. `states` has one letter for each. */
export type RunTasks = {
  dag: string;
  period: string;
  run_id: string | null;
  steps: string[];
  states: string;
  mapped: string[];
};

export type Health = { reconciler_stopped: boolean; heartbeat_age: number | null };

export type Trouble = Item & { radius: number; unknown: number };
export type Troubles = {
  dags: number;
  counts: Record<State, number>;
  hidden: Counts;
  failures: Trouble[];
  stale: Trouble[];
};

export type GridColumn = { period: string; states: string };
export type Grid = { dag: string; steps: string[]; columns: GridColumn[]; older: string | null; newer: string | null };

export type GraphNode = { title: string; subtitle: string; counts: Counts; task: Linked | null };
export type ImpactGraph = { grouped_by: string | null; nodes: GraphNode[]; edges: [number, number][] };

export type DeadlineAtRisk = { dag: string; period: string; deadline: string; slack: number | null; on_time: boolean };

/** A null `dag` is one that the user may not read. */
export type UnknownEdge = { dag: string | null; task: string | null; reason: string };

export type Selection = {
  task: Item;
  can_edit: boolean;
  /** Null stands for tasks of DAGs that the user may not read. */
  trail: (Item | null)[];
  needs: TaskGroups;
  radius: TaskGroups;
  graph: ImpactGraph;
  deadlines: DeadlineAtRisk[];
  unknown: UnknownEdge[];
  metrics: Record<string, unknown>;
};

export type TaskGroups = { count: number; hidden: number; runs: RunTasks[] };
export type Rerun = TaskGroups & { paused: string[]; holdups: Item[]; more_holdups: number };

export type ClearRequest = { refs?: string[]; failed?: boolean; stale?: boolean; only?: string[]; force?: boolean };
export type ClearPlan = {
  rerun: Named[];
  kept: number;
  running: Named[];
  protected: Named[];
  behind_protected: Named[];
  without_run: Named[];
  hidden: number;
  token: string;
  expected_seconds: number;
  deadlines: DeadlineAtRisk[];
  unknown: UnknownEdge[];
  refusal: string | null;
};
export type ClearAnswer = ClearPlan & { outcome: "preview" | "applied" | "applying"; id: number | null };
export type ClearOutcome = { id: number; outcome: "applying" | "applied" | "changed" | "failed"; detail: string };

export type Verdict = "met" | "missed" | "on_track" | "late" | "blocked";
export type Bar = {
  task: string;
  began: string;
  finished: string;
  state: "done" | "running" | "expected";
  critical: boolean;
};
export type Adherence = { met: number; missed: number; periods: { period: string; met: boolean }[] };
export type DagForecast = {
  dag: string;
  period: string;
  deadline: string;
  expected_finish: string | null;
  slack: number | null;
  on_time: boolean;
  verdict: Verdict;
  put_last: boolean;
  deciding_task: Named | null;
  reason: string;
  tasks: number;
  done: number;
  bars: Bar[];
  adherence: Adherence;
};
export type Forecast = {
  as_of: string;
  slots: number | null;
  on_time: number;
  late: number;
  put_last: string[];
  dags: DagForecast[];
  hidden: number;
};

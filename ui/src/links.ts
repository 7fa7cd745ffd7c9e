import { useSearchParams } from "react-router-dom";

import type { Linked, Named } from "./api/types";

const SELECT = "select";
const part = encodeURIComponent;

export const nameOf = (task: Named) => `${task.dag}.${task.task}@${task.period}`;

export const NAV_PAGE = "/plugin/aftershock";

export const navPage = (task: Named) => `${NAV_PAGE}?${SELECT}=${part(nameOf(task))}`;

export const gridPage = (dag: string, task?: Named) =>
  `/dags/${part(dag)}/plugin/blast-radius${task ? `?${SELECT}=${part(nameOf(task))}` : ""}`;

/** A task instance's page opens on its log. A task that has no run yet has only its step's page. */
export const logPage = ({ dag, run_id, task }: Linked) =>
  `/dags/${part(dag)}${run_id === null ? "" : `/runs/${part(run_id)}`}/tasks/${part(task)}`;

export const detailsPage = (task: Linked) => (task.run_id === null ? logPage(task) : `${logPage(task)}/details`);

export const impactPage = (task: Linked) =>
  task.run_id === null ? gridPage(task.dag, task) : `${logPage(task)}/plugin/impact`;

/** The selected task lives in the URL, so that it can be shared and the Back button works. */
export function useSelected() {
  const [params, setParams] = useSearchParams();
  const withSelected = (task: Named | undefined) => {
    const next = new URLSearchParams(params);
    if (task) next.set(SELECT, nameOf(task));
    else next.delete(SELECT);
    return next;
  };
  return {
    selected: params.get(SELECT) ?? undefined,
    select: (task: Named | undefined) => setParams(withSelected(task)),
    linkToSelect: (task: Named) => `?${withSelected(task)}`,
  };
}

import { keepPreviousData, QueryClient, useQuery } from "@tanstack/react-query";

import { ApiError, get, post } from "./client";
import type { Forecast, Grid, Health, Named, Selection, TaskGroups, Troubles } from "./types";

const POLL_MS = 3000;

const isRefusal = (error: unknown) => error instanceof ApiError && error.status >= 400 && error.status < 500;

export const queryClient = new QueryClient({
  defaultOptions: {
    queries: {
      refetchInterval: (query) => (isRefusal(query.state.error) ? 10 * POLL_MS : POLL_MS),
      retry: (failures, error) => failures < 1 && !isRefusal(error),
      // Airflow may well run on the same machine as a browser that is offline.
      networkMode: "always",
    },
    mutations: { networkMode: "always" },
  },
});

/** A task by its name, or a task instance as Airflow names it. */
export type Target = { ref: string } | { dag: string; run_id: string; task_id: string };

export const useHealth = () => useQuery({ queryKey: ["health"], queryFn: () => get<Health>("views/health") });

export const useTroubles = (limit: number) =>
  useQuery({
    queryKey: ["troubles", limit],
    queryFn: ({ signal }) => get<Troubles>("views/troubles", { limit }, signal),
    placeholderData: keepPreviousData,
  });

export const useForecast = () =>
  useQuery({
    queryKey: ["forecast"],
    queryFn: ({ signal }) => get<Forecast>("forecast", {}, signal),
    refetchInterval: 5 * POLL_MS,
  });

export const useGrid = (dag: string, around: string | undefined) =>
  useQuery({
    queryKey: ["grid", dag, around],
    queryFn: ({ signal }) => get<Grid>("views/grid", { dag, around }, signal),
    placeholderData: (previous) => (previous?.dag === dag ? previous : undefined),
  });

export const useSelection = (target: Target | undefined) =>
  useQuery({
    queryKey: ["selection", target],
    queryFn: ({ signal }) => get<Selection>("views/selection", target, signal),
    enabled: target !== undefined,
    placeholderData: target && keepPreviousData,
  });

/** The live states of a plan's tasks. `key` stands for the list, which may be too long to hash at each render. */
export const useStates = (key: string, tasks: Named[]) =>
  useQuery({
    queryKey: ["states", key],
    queryFn: () => post<TaskGroups>("views/states", { runs: byRun(tasks) }),
    gcTime: 0,
  });

function byRun(tasks: Named[]) {
  const runs = new Map<string, { dag: string; period: string; steps: string[] }>();
  for (const { dag, period, task } of tasks) {
    const key = `${dag}@${period}`;
    const run = runs.get(key) ?? { dag, period, steps: [] };
    run.steps.push(task);
    runs.set(key, run);
  }
  return [...runs.values()];
}

import { QueryClientProvider } from "@tanstack/react-query";
import type { ComponentType } from "react";

import { queryClient } from "./api/queries";
import { ClearAction } from "./pages/ClearAction";
import { DagTab } from "./pages/DagTab";
import { DashboardCard } from "./pages/DashboardCard";
import { NavPage } from "./pages/NavPage";
import { TaskTab } from "./pages/TaskTab";

// Airflow looks a component up as the global that has its name in web/registration.py.
function register<Props extends object>(name: string, Page: ComponentType<Props>) {
  Reflect.set(globalThis, name, (props: Props) => (
    <QueryClientProvider client={queryClient}>
      <Page {...props} />
    </QueryClientProvider>
  ));
}

register("Aftershock", NavPage);
register("Aftershock summary", DashboardCard);
register("Blast Radius", DagTab);
register("Impact", TaskTab);
register("Clear with dependents", ClearAction);

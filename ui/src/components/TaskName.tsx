import { Link, Span } from "@chakra-ui/react";
import type { ReactNode } from "react";
import { Link as RouterLink } from "react-router-dom";

import type { Linked, Named } from "../api/types";
import { detailsPage, logPage, nameOf } from "../links";

/** dag.step@period, with the step standing out. */
export const TaskName = ({ task }: { task: Named }) => (
  <Span fontWeight="normal" overflowWrap="anywhere">
    {task.dag}.<Span fontWeight="bold">{task.task}</Span>@{task.period}
  </Span>
);

export const PageLink = ({ to, label, children }: { to: string; label?: string; children: ReactNode }) => (
  <Link asChild color="fg.info" flexShrink={0} fontSize="sm" maxW="full">
    <RouterLink aria-label={label} to={to}>
      {children}
    </RouterLink>
  </Link>
);

export const TaskLink = ({ task }: { task: Linked }) => (
  <PageLink to={detailsPage(task)}>
    <TaskName task={task} />
  </PageLink>
);

export const LogLink = ({ task }: { task: Linked }) =>
  task.run_id === null ? null : (
    <PageLink label={`Log of ${nameOf(task)}`} to={logPage(task)}>
      Log
    </PageLink>
  );

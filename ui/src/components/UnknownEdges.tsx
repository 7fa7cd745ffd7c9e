import { Box } from "@chakra-ui/react";

import type { UnknownEdge } from "../api/types";
import { plural } from "../format";
import { gridPage } from "../links";
import { Notice } from "./Feedback";
import { PageLink } from "./TaskName";

/** Dependencies of hand-written Dags that lead to no particular run. `consequence` says what they are left out of. */
export function UnknownEdges({ edges, consequence }: { edges: UnknownEdge[]; consequence: string }) {
  if (!edges.length) return null;
  return (
    <Notice status="warning" title={`${plural(edges.length, "link")} cannot be followed. ${consequence}`}>
      <Box aria-label="Links that cannot be followed" as="ul" maxH={32} overflowY="auto">
        {edges.map(({ dag, task, reason }, place) => (
          <li key={place}>
            {dag === null ? (
              "One leads to or from a Dag that you may not read."
            ) : (
              <>
                <PageLink to={gridPage(dag)}>{task === null ? dag : `${dag}.${task}`}</PageLink>: {reason}.
              </>
            )}
          </li>
        ))}
      </Box>
    </Notice>
  );
}

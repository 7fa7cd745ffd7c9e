import { Button } from "@chakra-ui/react";
import { FiRefreshCw } from "react-icons/fi";

import type { ClearIntent } from "./ClearDialog";

type Props = { kind: "failed" | "stale"; dag?: string; onClear: (intent: ClearIntent) => void };

/** Previews a clear of every failed or stale task, or of those in one Dag. */
export const ClearAll = ({ kind, dag, onClear }: Props) => (
  <Button
    onClick={() =>
      onClear({
        subject: `all ${kind} tasks${dag ? ` of ${dag}` : ""}`,
        request: { [kind]: true, only: dag ? [dag] : [] },
      })
    }
    size="2xs"
    variant="ghost"
  >
    <FiRefreshCw /> Clear all {kind}
  </Button>
);

import { Button } from "@chakra-ui/react";
import { useMemo } from "react";

import type { Grid, Named, State } from "../api/types";
import { number } from "../format";
import { countStates, STATES } from "../states";

type Props = { grid: Grid; selected: Named | undefined; onSelect: (task: Named) => void };

const SOUGHT: State[] = ["failed", "stale", "running"];

/** Buttons that go from one failed, stale or running task to the next, however far out of view it is. */
export function Finder({ grid, selected, onSelect }: Props) {
  const counts = useMemo(() => countStates(grid.columns), [grid.columns]);
  return SOUGHT.filter((state) => counts[state]).map((state) => {
    const { palette, Icon } = STATES[state];
    return (
      <Button
        colorPalette={palette}
        key={state}
        onClick={() => onSelect(next(grid, state, selected))}
        size="2xs"
        title={`Select the next ${state} task`}
        variant="subtle"
      >
        <Icon aria-hidden /> {number(counts[state] ?? 0)} {state}
      </Button>
    );
  });
}

function next({ dag, steps, columns }: Grid, state: State, after: Named | undefined): Named {
  const letters = columns.map((column) => column.states).join("");
  const column = after?.dag === dag ? columns.findIndex(({ period }) => period === after.period) : -1;
  const from = after && column >= 0 ? column * steps.length + steps.indexOf(after.task) + 1 : 0;
  const later = letters.indexOf(state.charAt(0), from);
  const found = later < 0 ? letters.indexOf(state.charAt(0)) : later;
  return { dag, task: steps[found % steps.length]!, period: columns[Math.floor(found / steps.length)]!.period };
}

import { memo } from "react";

import type { Named, State } from "../api/types";
import { nameOf } from "../links";
import { STATES } from "../states";

type Props = Named & {
  id: string;
  row: number;
  column: number;
  left: number;
  width: number;
  state: State;
  isSelected: boolean;
  isCursor: boolean;
  /** Undefined while nothing is selected. */
  isLit: boolean | undefined;
};

/** Its props are plain values and the grid handles its clicks, so that scrolling draws only the new cells. */
export const Cell = memo(({ id, row, column, left, width, state, isSelected, isCursor, isLit, ...task }: Props) => {
  const { Icon } = STATES[state];
  const text = `${nameOf(task)}: ${state}${isLit && !isSelected ? ", in the blast radius" : ""}`;
  return (
    <div
      aria-colindex={column + 2}
      aria-label={text}
      aria-selected={isSelected}
      className="cell"
      data-column={column}
      data-cursor={isCursor}
      data-lit={isLit}
      data-row={row}
      data-state={state}
      id={id}
      role="gridcell"
      style={{ left, width }}
      title={text}
    >
      <span className="mark">
        <Icon aria-hidden />
      </span>
    </div>
  );
});

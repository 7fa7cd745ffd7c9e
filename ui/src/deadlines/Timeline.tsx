import { Box, HStack, type SystemStyleObject, Text } from "@chakra-ui/react";

import type { Bar, DagForecast } from "../api/types";
import { dateTime } from "../format";

/** A span of time, in milliseconds. */
export type Axis = { from: number; to: number; now: number };

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080, 43200].map((each) => each * MINUTE);

/** Wide enough for the rows' tasks and deadlines. */
export function axisFor(rows: DagForecast[], now: number): Axis {
  const instants = rows
    .flatMap((row) => [row.deadline, row.expected_finish, row.bars[0]?.began])
    .flatMap((instant) => (instant ? [Date.parse(instant)] : []));
  if (rows.some((row) => row.verdict !== "met" && row.verdict !== "missed")) instants.push(now);
  const [from, to] = [Math.min(...instants), Math.max(...instants)];
  const margin = Math.max((to - from) * 0.04, MINUTE / 2);
  return { from: from - margin, to: to + margin, now };
}

/** One axis for all rows. A monthly Dag would squeeze today's work into a sliver, so far deadlines are left off. */
export function sharedAxis(rows: DagForecast[], now: number): Axis {
  const near = rows.filter((row) => Math.abs(Date.parse(row.deadline) - now) < 1.5 * DAY);
  return axisFor(near.length ? near : rows, now);
}

const percent = (axis: Axis, instant: number) => (100 * (instant - axis.from)) / (axis.to - axis.from);
const isOn = (axis: Axis, instant: number) => axis.from <= instant && instant <= axis.to;

export const timelineStyles: SystemStyleObject = {
  "& .track": { position: "relative", height: "22px", overflow: "hidden" },
  "& .bar": { position: "absolute", top: "5px", height: "12px", minWidth: "3px", borderRadius: "2px" },
  "& .bar[data-state=done]": { bg: "success.solid" },
  "& .bar[data-state=running]": {
    bgImage: "repeating-linear-gradient(45deg, {colors.running.solid} 0 4px, {colors.running.emphasized} 4px 6px)",
  },
  "& .bar[data-state=expected]": { bg: "blue.subtle", borderWidth: 1, borderColor: "blue.solid" },
  "& .deadline, & .now": { position: "absolute", insetY: 0 },
  "& .deadline": { borderLeftWidth: 3, borderColor: "failed.solid" },
  "& .now": { borderLeftWidth: 1, borderStyle: "dashed", borderColor: "fg.muted" },
};

export function Track({ axis, bars, deadline }: { axis: Axis; bars: Bar[]; deadline: string }) {
  return (
    <div className="track">
      {bars.map(({ task, began, finished, state }) => {
        const left = percent(axis, Date.parse(began));
        return (
          <div
            className="bar"
            data-state={state}
            key={task}
            style={{ left: `${left}%`, width: `${percent(axis, Date.parse(finished)) - left}%` }}
            title={`${task}: ${state}, ${dateTime(began)} to ${dateTime(finished)}`}
          />
        );
      })}
      <div className="now" style={{ left: `${percent(axis, axis.now)}%` }} />
      <div
        className="deadline"
        style={{ left: `${percent(axis, Date.parse(deadline))}%` }}
        title={`Due at ${dateTime(deadline)}`}
      />
    </div>
  );
}

export function Ticks({ axis }: { axis: Axis }) {
  const span = axis.to - axis.from;
  const step = TICKS.find((each) => span / each <= 7) ?? span / 5;
  // Ticks fall on round local times.
  const offset = Date.parse(`${dateTime(axis.from).replace(" ", "T")}Z`) - Math.floor(axis.from / MINUTE) * MINUTE;
  const first = Math.ceil((axis.from + offset) / step) * step - offset;
  const ticks = Array.from({ length: 8 }, (_, index) => first + index * step).filter((tick) => isOn(axis, tick));
  return (
    <Box aria-hidden color="fg.muted" fontSize="xs" fontWeight="normal" h={5} position="relative">
      {ticks.map((tick) => {
        const [date, time] = dateTime(tick).split(" ");
        return (
          <Box key={tick} position="absolute" style={{ left: `${percent(axis, tick)}%` }} transform="translateX(-50%)">
            {step >= DAY || time === "00:00" ? date?.slice(5) : time}
          </Box>
        );
      })}
    </Box>
  );
}

export const TimelineLegend = () => (
  <HStack aria-hidden color="fg.muted" fontSize="xs" gap={3}>
    {["done", "running", "expected", "now", "deadline"].map((name) => (
      <HStack gap={1} key={name}>
        {name === "now" || name === "deadline" ? (
          <div className={name} style={{ position: "static", height: 14 }} />
        ) : (
          <div className="bar" data-state={name} style={{ position: "static", width: 20 }} />
        )}
        <Text>{name}</Text>
      </HStack>
    ))}
  </HStack>
);

import type { SystemStyleObject } from "@chakra-ui/react";

import { STATE_NAMES, STATES } from "../states";

export const ROW = 28;

/** Cells are plain elements under one style sheet: a thousand styled components would make scrolling stutter. */
export const gridStyles: SystemStyleObject = {
  fontSize: "sm",
  outline: "none",
  "& .head": { position: "sticky", top: 0, zIndex: 2, bg: "bg", borderBottomWidth: 1 },
  "& .row": { position: "absolute", left: 0, width: "100%", height: `${ROW}px` },
  "& .row:hover, & .row:hover .step": { bg: "bg.muted" },
  "& .step": {
    position: "sticky",
    left: 0,
    zIndex: 1,
    height: "100%",
    px: 2,
    bg: "bg",
    borderRightWidth: 1,
    lineHeight: `${ROW}px`,
    truncate: true,
  },
  "& .period, & .cell": {
    position: "absolute",
    top: 0,
    height: "100%",
    display: "flex",
    alignItems: "center",
    justifyContent: "center",
  },
  "& .period": { color: "fg.muted", fontSize: "xs", whiteSpace: "nowrap" },
  "& .period[data-upright=false]": { writingMode: "vertical-rl", rotate: "180deg", justifyContent: "start", pt: 1.5 },
  "& .period[data-lit=true], & .step[data-lit=true]": { color: "fg", fontWeight: "bold" },
  "& .cell": { cursor: "pointer", contain: "size layout style" },
  "& .mark": {
    display: "grid",
    placeItems: "center",
    width: "calc(100% - 8px)",
    height: "20px",
    borderRadius: "sm",
    color: "white",
    transition: "opacity 0.15s",
  },
  ...Object.fromEntries(
    STATE_NAMES.map((state) => [`& [data-state=${state}] .mark`, { bg: `${STATES[state].palette}.solid` }]),
  ),
  "& [data-state=waiting] .mark": {
    bg: "bg.muted",
    color: "fg.muted",
    borderWidth: 1,
    borderColor: "border.emphasized",
  },
  "& .cell[data-lit=false] .mark": { opacity: 0.4 },
  // Trouble outside the blast radius must still catch the eye.
  "& .cell[data-lit=false]:is([data-state=failed], [data-state=stale]) .mark": { opacity: 0.7 },
  "& .cell[data-lit=true]": { bg: { _light: "blue.muted", _dark: "brand.solid" } },
  "& .cell[aria-selected=true] .mark": { outline: "2px solid", outlineColor: "fg", outlineOffset: "1px" },
  "&:focus-visible .cell[data-cursor=true]": { outline: "2px dashed", outlineColor: "blue.fg", outlineOffset: "-1px" },
};

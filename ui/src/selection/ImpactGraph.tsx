import { Box, HStack, Stack, Text } from "@chakra-ui/react";
import { Graph, layout } from "@dagrejs/dagre";
import { useId, useLayoutEffect, useMemo, useRef } from "react";
import { FiEyeOff } from "react-icons/fi";
import { Link } from "react-router-dom";

import type { GraphNode, ImpactGraph as Impact, Linked } from "../api/types";
import { StateBadge } from "../components/StateBadge";
import { useWidth } from "../components/useWidth";
import { number } from "../format";
import { nameOf } from "../links";
import { STATES, statesIn } from "../states";

type Point = { x: number; y: number };
type Props = { graph: Impact; linkTo: (task: Linked) => string };

const NODE = { width: 196, height: 52 };
const SMALLEST = 0.7;

export function ImpactGraph({ graph, linkTo }: Props) {
  const arrow = useId();
  const frame = useRef<HTMLDivElement>(null);
  const room = useWidth(frame);
  // States change at every refresh, but the shape seldom does.
  const placed = useMemo(() => place(graph), [graph.nodes.length, graph.edges]);
  const zoom = Math.max(SMALLEST, Math.min(1, (room - 2) / placed.width));
  // In a tall graph the selected task sits half way down, out of view.
  const rootY = (placed.nodes[0]?.y ?? 0) * zoom;
  useLayoutEffect(() => {
    frame.current?.scrollTo({ top: rootY - frame.current.clientHeight / 2 });
  }, [rootY]);
  return (
    <Box
      aria-label="Impact graph"
      bg={{ _light: "brand.50", _dark: "brand.950" }}
      borderRadius="md"
      borderWidth={1}
      maxH="420px"
      overflow="auto"
      ref={frame}
      role="group"
      tabIndex={0}
    >
      <Box color="fg.subtle" mx="auto" position="relative" style={{ width: placed.width, height: placed.height, zoom }}>
        <svg aria-hidden height={placed.height} style={{ position: "absolute" }} width={placed.width}>
          <marker id={arrow} markerHeight={6} markerWidth={6} orient="auto" refX={6} refY={3}>
            <path d="M0 0L6 3L0 6z" fill="currentColor" />
          </marker>
          {placed.edges.map((path) => (
            <path
              d={path}
              fill="none"
              key={path}
              markerEnd={`url(#${arrow})`}
              stroke="currentColor"
              strokeWidth={1.5}
            />
          ))}
        </svg>
        {graph.nodes.map((node, index) => (
          <NodeCard at={placed.nodes[index]!} isRoot={index === 0} key={index} linkTo={linkTo} node={node} />
        ))}
      </Box>
    </Box>
  );
}

function NodeCard({
  node,
  at,
  isRoot,
  linkTo,
}: {
  node: GraphNode;
  at: Point;
  isRoot: boolean;
  linkTo: Props["linkTo"];
}) {
  const states = statesIn(node.counts);
  const [worst] = states;
  const tally = states.map((state) => `${number(node.counts[state] ?? 0)} ${state}`).join(", ");
  const content = (
    <>
      {worst ? <StateBadge state={worst} /> : <FiEyeOff aria-hidden />}
      <Stack gap={0} minW={0}>
        <Text fontSize="sm" fontWeight="bold" truncate>
          {node.title}
        </Text>
        <Text color="fg.muted" fontSize="xs" truncate>
          {node.subtitle}
        </Text>
      </Stack>
    </>
  );
  return (
    <HStack
      _hover={node.task ? { bg: "bg.muted" } : undefined}
      asChild={node.task !== null}
      bg="bg"
      borderColor={worst ? `${STATES[worst].palette}.solid` : "border.emphasized"}
      borderRadius="md"
      borderStyle={worst ? "solid" : "dashed"}
      borderWidth={isRoot ? 3 : 1.5}
      color="fg"
      focusVisibleRing="outside"
      position="absolute"
      px={2}
      style={{ ...NODE, left: at.x - NODE.width / 2, top: at.y - NODE.height / 2 }}
      title={[node.title, node.subtitle, tally].join("\n")}
    >
      {node.task ? (
        <Link aria-label={`${nameOf(node.task)}: ${worst}`} to={linkTo(node.task)}>
          {content}
        </Link>
      ) : (
        content
      )}
    </HStack>
  );
}

function place({ nodes, edges }: Impact) {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: 12, ranksep: 56, marginx: 16, marginy: 16 });
  nodes.forEach((_, index) => graph.setNode(`${index}`, { ...NODE }));
  // Dagre stacks from the bottom, and the earliest period should be on top.
  for (const [from, to] of edges.toReversed()) graph.setEdge(`${from}`, `${to}`, {});
  layout(graph, { useDynamic: false });
  const at = nodes.map((_, index): Point => graph.node(`${index}`));
  const paths = edges.map(([from, to]) => {
    const [source, target] = [at[from]!, at[to]!];
    const edge = (Math.sign(target.x - source.x) * NODE.width) / 2;
    const bends: Point[] = graph.edge(`${from}`, `${to}`).points.slice(2, -2);
    // An edge that skips a column runs level past the nodes there.
    const passes = bends
      .filter((_, index) => index % 2 === 0)
      .flatMap(({ x, y }) => [
        { x: x - edge, y },
        { x: x + edge, y },
      ]);
    return curve([{ x: source.x + edge, y: source.y }, ...passes, { x: target.x - edge, y: target.y }]);
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, nodes: at, edges: paths };
}

const curve = (points: Point[]) =>
  points
    .map(({ x, y }, index) => {
      const before = points[index - 1];
      if (!before) return `M${x} ${y}`;
      const middle = (before.x + x) / 2;
      return `C${middle} ${before.y} ${middle} ${y} ${x} ${y}`;
    })
    .join("");

import { HStack, Text } from "@chakra-ui/react";
import { Link } from "react-router-dom";

import type { Counts, State } from "../api/types";
import { number } from "../format";
import { StateBadge } from "./StateBadge";

type Props = { counts: Counts; states: State[]; to?: string };

/** A row of cards like the Stats of Airflow's dashboard. With `to`, they are links. */
export const CountCards = ({ counts, states, to }: Props) => (
  <HStack gap={3} wrap="wrap">
    {states.map((state) => {
      const content = (
        <>
          <StateBadge state={state}>{number(counts[state] ?? 0)}</StateBadge>
          <Text fontSize="sm" fontWeight="bold" textTransform="capitalize">
            {state}
          </Text>
        </>
      );
      return (
        <HStack asChild={to !== undefined} borderRadius="lg" borderWidth={1} key={state} p={2} pr={3}>
          {to ? <Link to={to}>{content}</Link> : content}
        </HStack>
      );
    })}
  </HStack>
);

import { HStack, Text } from "@chakra-ui/react";

import { StateBadge } from "../components/StateBadge";
import { STATE_NAMES } from "../states";

export const Legend = () => (
  <HStack aria-hidden gap={3} wrap="wrap">
    {STATE_NAMES.map((state) => (
      <HStack gap={1} key={state}>
        <StateBadge state={state} />
        <Text color="fg.muted" fontSize="xs">
          {state}
        </Text>
      </HStack>
    ))}
  </HStack>
);

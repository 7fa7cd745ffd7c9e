import { Box, HStack, Text } from "@chakra-ui/react";
import { FiMessageSquare } from "react-icons/fi";

import { useLastWords } from "../api/airflow";
import type { Linked } from "../api/types";

/** The error from a failed task's log, and the note that someone left on the task. */
export function LastWords({ task }: { task: Linked }) {
  const { error, note } = useLastWords(task);
  return (
    <>
      {error && (
        <Box
          aria-label="Error"
          bg="red.solid/10"
          borderRadius="md"
          color="red.fg"
          fontFamily="mono"
          fontSize="xs"
          maxH={32}
          overflowWrap="anywhere"
          overflowY="auto"
          px={3}
          py={2}
          role="note"
          whiteSpace="pre-wrap"
        >
          {error}
        </Box>
      )}
      {note && (
        <HStack align="start" aria-label="Note" fontSize="sm" role="note">
          <Box color="fg.muted" pt={1}>
            <FiMessageSquare aria-hidden />
          </Box>
          <Text lineClamp={4} overflowWrap="anywhere" whiteSpace="pre-wrap">
            {note}
          </Text>
        </HStack>
      )}
    </>
  );
}

import { Badge, Box, HStack, Stack, Text } from "@chakra-ui/react";
import { FiCornerDownRight, FiSearch } from "react-icons/fi";

import type { Linked, Selection } from "../api/types";
import { Section } from "../components/Section";
import { Sentence } from "../components/Sentence";
import { StateBadge } from "../components/StateBadge";
import { LogLink, PageLink, TaskLink } from "../components/TaskName";
import { number } from "../format";
import { nameOf } from "../links";
import { LastWords } from "./LastWords";

type Props = { selection: Selection; linkTo: (task: Linked) => string };

const SHOWN_AT_EACH_END = 4;

/** The reverse question: what this task waits for, followed to the root cause. */
export function Trail({ selection: { task, trail }, linkTo }: Props) {
  if (!trail.length) return null;
  const skipped = trail.length - 2 * SHOWN_AT_EACH_END;
  return (
    <Section icon={<FiSearch />} title={task.state === "stale" ? "Why it is stale" : "What it is waiting for"}>
      <Stack as="ol" borderRadius="md" borderWidth={1} gap={2} p={3}>
        {trail.map((item, place) => {
          const isSkipped = skipped > 1 && place >= SHOWN_AT_EACH_END && place < SHOWN_AT_EACH_END + skipped;
          if (isSkipped && place > SHOWN_AT_EACH_END) return null;
          return (
            <HStack align="start" as="li" fontSize="sm" key={place}>
              <Box color="fg.muted" pt={1}>
                <FiCornerDownRight aria-hidden />
              </Box>
              {isSkipped || !item ? (
                <Text color="fg.muted">
                  {isSkipped ? `${number(skipped)} more tasks` : "A task in a Dag that you may not read"}
                </Text>
              ) : (
                <>
                  <StateBadge state={item.state} />
                  <Stack flex={1} gap={1} minW={0}>
                    <HStack wrap="wrap">
                      <TaskLink task={item} />
                      {place === trail.length - 1 && <Badge colorPalette="red">Root cause</Badge>}
                    </HStack>
                    {place === trail.length - 1 && (
                      <>
                        <Text color="fg.muted">
                          <Sentence>{item.reason}</Sentence>
                        </Text>
                        <LastWords task={item} />
                      </>
                    )}
                  </Stack>
                  <PageLink label={`Impact of ${nameOf(item)}`} to={linkTo(item)}>
                    Impact
                  </PageLink>
                  <LogLink task={item} />
                </>
              )}
            </HStack>
          );
        })}
      </Stack>
    </Section>
  );
}

import { Box, HStack, Text } from "@chakra-ui/react";
import { FiTarget } from "react-icons/fi";

import { useTroubles } from "../api/queries";
import { CountCards } from "../components/CountCards";
import { Loaded, ReconcilerBanner } from "../components/Feedback";
import { Section } from "../components/Section";
import { PageLink, TaskName } from "../components/TaskName";
import { plural } from "../format";
import { NAV_PAGE, navPage } from "../links";

export function DashboardCard() {
  const query = useTroubles(1);
  return (
    // Airflow numbers the parts of its dashboard; 4 is just under its Stats.
    <Box order={4}>
      <Section icon={<FiTarget />} title="Aftershock">
        <ReconcilerBanner />
        <Loaded query={query} what="failures">
          {({ counts, failures: [worst] }) => (
            <HStack gap={4} wrap="wrap">
              <CountCards counts={counts} states={["failed", "blocked", "stale"]} to={NAV_PAGE} />
              {worst && (
                <Text fontSize="sm">
                  Widest failure:{" "}
                  <PageLink to={navPage(worst)}>
                    <TaskName task={worst} />
                  </PageLink>
                  , with a blast radius of {plural(worst.radius, "task")}
                </Text>
              )}
            </HStack>
          )}
        </Loaded>
      </Section>
    </Box>
  );
}

import { Heading, HStack, Stack, Tabs } from "@chakra-ui/react";
import { FiClock, FiTarget } from "react-icons/fi";
import { useLocation, useNavigate, useParams } from "react-router-dom";

import { ReconcilerBanner } from "../components/Feedback";
import { DeadlinesView } from "../deadlines/DeadlinesView";
import { NAV_PAGE } from "../links";
import { TroublesView } from "./TroublesView";

export function NavPage() {
  const navigate = useNavigate();
  const tab = useParams()["*"] === "deadlines" ? "deadlines" : "failures";
  // Airflow mounts the page anew for each path, which would take the focus off the tabs.
  const focused = useLocation().state?.tab;
  return (
    <Tabs.Root
      colorPalette="brand"
      lazyMount
      onValueChange={({ value }) =>
        navigate(value === "failures" ? NAV_PAGE : `${NAV_PAGE}/${value}`, { state: { tab: value } })
      }
      p={2}
      unmountOnExit
      value={tab}
    >
      <Stack gap={3}>
        <HStack borderBottomWidth={1} gap={6}>
          <Heading size="xl">Aftershock</Heading>
          <Tabs.List borderBottomWidth={0}>
            <Tabs.Trigger autoFocus={focused === "failures"} value="failures">
              <FiTarget /> Failures
            </Tabs.Trigger>
            <Tabs.Trigger autoFocus={focused === "deadlines"} value="deadlines">
              <FiClock /> Deadlines
            </Tabs.Trigger>
          </Tabs.List>
        </HStack>
        <ReconcilerBanner />
        <Tabs.Content pt={0} value="failures">
          <TroublesView />
        </Tabs.Content>
        <Tabs.Content pt={0} value="deadlines">
          <DeadlinesView />
        </Tabs.Content>
      </Stack>
    </Tabs.Root>
  );
}

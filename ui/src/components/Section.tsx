import { Heading, HStack, Spacer, Stack } from "@chakra-ui/react";
import type { ReactNode } from "react";

type Props = { icon: ReactNode; title: string; aside?: ReactNode; children: ReactNode };

/** A part of a page, under a heading like those of Airflow's dashboard. */
export const Section = ({ icon, title, aside, children }: Props) => (
  <Stack aria-label={title} as="section" gap={2} minW={0}>
    <HStack color="fg.muted" gap={1} minH={6} wrap="wrap">
      {icon}
      <Heading size="xs">{title}</Heading>
      <Spacer />
      {aside}
    </HStack>
    {children}
  </Stack>
);

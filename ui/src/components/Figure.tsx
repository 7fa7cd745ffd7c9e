import { Box, Text } from "@chakra-ui/react";
import type { ReactNode } from "react";

/** One headline number with its meaning. */
export const Figure = ({ value, label }: { value: ReactNode; label: string }) => (
  <Box aria-label={label} borderRadius="lg" borderWidth={1} flex={1} minW={28} px={3} py={2} role="group">
    <Text fontSize="xl" fontWeight="bold" lineHeight="short">
      {value}
    </Text>
    <Text color="fg.muted" fontSize="sm">
      {label}
    </Text>
  </Box>
);

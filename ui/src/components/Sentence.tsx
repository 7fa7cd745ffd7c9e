import { Code } from "@chakra-ui/react";

/** The server's sentences put commands between backticks. */
export const Sentence = ({ children }: { children: string }) =>
  children.split(/`([^`]*)`/).map((part, place) => (place % 2 ? <Code key={place}>{part}</Code> : part));

import { Checkbox } from "@chakra-ui/react";

type Props = { checked: boolean; onChange: (checked: boolean) => void; children: string };

export const Toggle = ({ checked, onChange, children }: Props) => (
  <Checkbox.Root checked={checked} onCheckedChange={(change) => onChange(change.checked === true)}>
    <Checkbox.HiddenInput />
    <Checkbox.Control borderColor="fg.subtle" />
    <Checkbox.Label fontWeight="normal">{children}</Checkbox.Label>
  </Checkbox.Root>
);

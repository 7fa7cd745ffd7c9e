import { CloseButton, Dialog, Portal, Stack } from "@chakra-ui/react";
import type { ReactNode } from "react";

type Props = { title: ReactNode; onClose: () => void; footer: ReactNode; children: ReactNode };

export const Modal = ({ title, onClose, footer, children }: Props) => (
  <Dialog.Root onOpenChange={({ open }) => open || onClose()} open scrollBehavior="inside" size="lg">
    <Portal>
      <Dialog.Backdrop />
      <Dialog.Positioner>
        <Dialog.Content>
          <Dialog.Header alignItems="center" justifyContent="space-between">
            <Dialog.Title>{title}</Dialog.Title>
            <Dialog.CloseTrigger asChild>
              <CloseButton size="sm" />
            </Dialog.CloseTrigger>
          </Dialog.Header>
          <Dialog.Body>
            <Stack gap={3}>{children}</Stack>
          </Dialog.Body>
          <Dialog.Footer>{footer}</Dialog.Footer>
        </Dialog.Content>
      </Dialog.Positioner>
    </Portal>
  </Dialog.Root>
);

import { Button } from "@chakra-ui/react";
import { useQuery } from "@tanstack/react-query";

import { reading } from "../api/queries";
import type { Named } from "../api/types";
import { ClearDialog } from "../clear/ClearDialog";
import { Loaded } from "../components/Feedback";
import { Modal } from "../components/Modal";
import { listOf } from "../format";
import { nameOf } from "../links";

type Props = { dagId: string; runId: string; taskId: string; open: boolean; onClose: () => void };

/** The button beside Airflow's own Clear. Airflow draws the button, and keeps this mounted once it was pressed. */
export const ClearAction = (props: Props) => (props.open ? <Resolved {...props} /> : null);

function Resolved({ dagId, runId, taskId, onClose }: Props) {
  const instance = { dag: dagId, run_id: runId, task_id: taskId };
  const query = useQuery({ ...reading<Named[]>("views/tasks", instance), refetchInterval: false });
  if (query.data) {
    const refs = query.data.map(nameOf);
    return <ClearDialog onClose={onClose} request={{ refs }} subject={listOf(refs)} />;
  }
  if (!query.error) return null;
  return (
    <Modal footer={<Button onClick={onClose}>Close</Button>} onClose={onClose} title="Clear with dependents">
      <Loaded query={query} what="the plan">
        {() => null}
      </Loaded>
    </Modal>
  );
}

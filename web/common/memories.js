// A memory is a fact or one of the person's own messages.
import { api } from "./api.js";

const pathOf = ({ kind, id }) => `/${kind === "fact" ? "memory" : "messages"}/${encodeURIComponent(id)}`;

export const correctMemory = (memory, text) => api.patch(pathOf(memory), { text });

/** One that is already gone counts as forgotten. */
export async function forgetMemory(memory) {
  try {
    await api.delete(pathOf(memory));
  } catch (error) {
    if (error.status !== 404) throw error;
  }
}

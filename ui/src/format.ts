export const number = (value: number) => value.toLocaleString("en");

export const plural = (count: number, noun: string) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const LISTED = 5;

export const listOf = (names: string[]) =>
  names.slice(0, LISTED).join(", ") + (names.length > LISTED ? ` and ${number(names.length - LISTED)} more` : "");

/** A period's name without its offset and seconds, for where room is short. */
export const shortPeriod = (name: string) => name.replace(/T(\d\d:\d\d).*/, " $1");

export function duration(seconds: number): string {
  const minutes = Math.round(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  if (hours === 0) return `${minutes} min`;
  if (hours < 48) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  return `${Math.round(hours / 24)} days`;
}

/** The zone chosen in Airflow's own menu, else the browser's. */
export function timeZone(): string {
  try {
    const chosen = JSON.parse(localStorage.getItem("timezone") ?? "null") ?? undefined;
    return new Intl.DateTimeFormat("en", { timeZone: chosen }).resolvedOptions().timeZone;
  } catch {
    return "UTC";
  }
}

/** As Airflow shows times: 2026-07-17 05:00. The Swedish locale happens to write them so. */
export const dateTime = (instant: string | number) =>
  new Date(instant).toLocaleString("sv-SE", { timeZone: timeZone(), dateStyle: "short", timeStyle: "short" });

export const slack = (seconds: number) => `${duration(Math.abs(seconds))} ${seconds < 0 ? "late" : "to spare"}`;

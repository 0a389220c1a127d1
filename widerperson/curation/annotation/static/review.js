// The review bar under the photo, and what to tell a person when a review moves on without them.

import { showEach } from "./lists.js";
import { notice } from "./notices.js";
import { $, element } from "./panels.js";

const VOTERS = 3;
const [comment, ballot] = [$("#comment"), $("#ballot")];

const counted = (votes) => `${votes} ${votes === 1 ? "vote" : "votes"}`;

comment.onkeydown = ({ key, isComposing }) => {
  if (key !== "Enter" || isComposing || $("[data-do=voteWrong]").disabled) return;
  notice("Your comment is sent with your vote. To vote, press the Right or the Wrong button.");
};

export function showReview({ status, authors, votes, votes_cast, may_vote, cancelled }) {
  const verdicts = votes.map((vote) => `${vote.person}: ${vote.is_correct ? "right" : "wrong"}${vote.comment && ` (${vote.comment})`}`);
  const progress = status === "finished" ? [`${votes_cast} of ${VOTERS} have voted`] : [];
  const by = authors.length ? [`By ${authors.join(", ")}`] : [];
  const reopened = cancelled ? [`${cancelled.by} reopened it, which cancelled ${counted(cancelled.votes)}`] : [];
  showEach($("#votes"), [...by, ...progress, ...reopened, ...verdicts], (text) => element("span", "", text));
  // Hiding the field from under a person who is typing would turn their next keys into shortcuts.
  ballot.hidden = !may_vote && document.activeElement !== comment && !comment.value;
  for (const button of ballot.querySelectorAll("button")) button.disabled = !may_vote;
}

export const reopeningWarning = ({ votes_cast }) =>
  `Any change will make this image a draft again, and cancel its ${counted(votes_cast)}.`;

/** What others have done to the open image's review, if anything. */
export function newsOf(before, now) {
  const unsent = before.may_vote && !now.may_vote && comment.value ? " Your comment was not sent." : "";
  if (before.review && before.revision !== now.revision) {
    const votes = now.cancelled ? `, which cancelled ${counted(now.cancelled.votes)}` : "";
    return `Someone has reopened and changed this image${votes}.${unsent}`;
  }
  if (before.status === now.status) return null;
  const news = { finished: "Someone has finished this image.", accepted: "This image has been accepted.", returned: "This image has been sent back." };
  return news[now.status] && news[now.status] + unsent;
}

<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-09</article-id>
      <title-group>
        <article-title>Outcomes of bacterial meningitis and viral encephalitis in adults</article-title>
      </title-group>
      <abstract>
        <p>We reviewed adults admitted with meningitis or encephalitis. Delay in giving antibiotics, hypotension and hyponatremia predicted a poor outcome. Neuralgia and epilepsy were common among survivors.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Meningitis presents with fever, headache and photophobia, whereas encephalitis also disturbs behavior and speech [<xref ref-type="bibr" rid="ref1">1</xref>]. Both can cause cerebral edema and hydrocephalus. Bacterial disease often begins as otitis, sinusitis or pneumonia. Prompt antibiotics and corticosteroids reduce mortality [<xref ref-type="bibr" rid="ref2">2</xref>]. Less is known about the health of survivors in the following years.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We examined the records of 241 adults treated over ten years. The diagnosis rested on leukocytosis in the cerebrospinal fluid, together with culture or a molecular test. Tomography and electroencephalography were reviewed again for this study. Patients with a recent craniotomy, lymphoma or metabolic encephalopathy were excluded. Survivors were invited to see a neurologist. Hearing was tested by audiometry, and electromyography was offered to those with weakness. We recorded the time from arrival to the first intravenous dose. Disability was graded at discharge and after one year.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Streptococcus caused most cases of meningitis, and half of those patients had bacteremia. Five also had endocarditis on echocardiography. Hyponatremia, thrombocytopenia and hypotension on admission were each associated with death. Twelve patients developed hydrocephalus, and eight had venous thrombosis. Among survivors of encephalitis, one third had epilepsy, aphasia or amnesia. Hemiparesis and dysphagia improved with physiotherapy. Neuralgia and paresthesia persisted in 22 patients, most of whom had been infected with herpesvirus.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Recovery from these infections is often incomplete. Waiting for tomography was the usual reason for late antibiotics, although the scan seldom changed treatment [<xref ref-type="bibr" rid="ref3">3</xref>]. Our study was retrospective, and patients with the worst disability were the least able to attend. The burden of neuropathy and deafness is therefore likely to be greater than we report. Survivors should be offered audiometry and a neurological review. Vaccination remains the best means of preventing pneumococcal meningitis.</p>
    </sec>
  </body>
  <back>
    <ref-list>
      <ref id="ref1"><mixed-citation>Invented reference 1.</mixed-citation></ref>
      <ref id="ref2"><mixed-citation>Invented reference 2.</mixed-citation></ref>
      <ref id="ref3"><mixed-citation>Invented reference 3.</mixed-citation></ref>
    </ref-list>
  </back>
</article>

<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-04</article-id>
      <title-group>
        <article-title>Anticoagulation and thromboembolism in dilated cardiomyopathy</article-title>
      </title-group>
      <abstract>
        <p>Patients with cardiomyopathy are prone to thrombosis. In this randomized trial, anticoagulation reduced thromboembolism but increased gastrointestinal hemorrhage, and mortality was unchanged.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Dilated cardiomyopathy causes dyspnea, edema and arrhythmia [<xref ref-type="bibr" rid="ref1">1</xref>]. Blood moves slowly through the enlarged ventricle, which favors thrombosis. Anticoagulation prevents thromboembolism in atrial fibrillation, but its value in sinus rhythm is uncertain [<xref ref-type="bibr" rid="ref2">2</xref>]. Many of these patients also have atherosclerosis and already take aspirin. Adding a second drug raises the risk of hemorrhage.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We enrolled 538 adults whose ejection fraction on echocardiography was below 35%. Coronary angiography was used to exclude severe stenosis. Patients with endocarditis, myocarditis, anemia or thrombocytopenia were not eligible. Participants were randomized to rivaroxaban or placebo. An electrocardiogram was recorded every three months, and echocardiography was repeated yearly. A cardiologist and a neurologist reviewed each suspected event without knowing the treatment. Hemoglobin and creatinine were measured at every visit. The primary outcome was stroke or systemic thromboembolism.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Thromboembolism occurred in 12 patients with anticoagulation and in 27 with placebo. Most events were strokes, and six left a lasting hemiparesis. Gastrointestinal hemorrhage was twice as common with treatment. Endoscopy showed gastritis or an ulcer in most of those who bled. Ventricular tachycardia, bradycardia and hypotension were equally frequent in the two groups. Dyspnea and edema did not improve. Creatinine rose slightly in both groups, and mortality at three years was 18% and 19%.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Anticoagulation exchanged one kind of harm for another. Patients with a thrombus on echocardiography gained most, while those with previous gastritis gained least. Brief episodes of fibrillation may have gone unnoticed, since an electrocardiogram samples only a few seconds [<xref ref-type="bibr" rid="ref3">3</xref>]. Hypertension and diabetes were well controlled in our patients, which may explain the low rate of myocardial infarction. The results do not support routine treatment. Continuous monitoring for arrhythmia could identify those who should be treated.</p>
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
